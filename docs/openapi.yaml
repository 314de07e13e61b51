openapi: 3.1.0
info:
  title: Tailrace
  version: 0.1.0
  license: {name: MIT, identifier: MIT}
  description: |
    The HTTP routes of an edge and a writer. An operation's tags say which of the two serves it.
    `reference/protocol.md` has the meaning of cursors, events and WebSocket commands.

    On every route `?channel=NAME` may stand in for the `{channel}` of the path, and `?sender=NAME` for `{sender}`.
    Ignore fields, event types and error codes that you do not know.

    A request that is refused before its body is read may be answered with `Connection: close`, and nothing pipelined
    behind it is stored. A request with both `Content-Length` and `Transfer-Encoding` gets 400. A client may shut its
    sending side after a request and is still answered; on a stream or a WebSocket, that ends the subscription.
servers:
  - {url: "http://127.0.0.1:8080", description: An edge}
  - {url: "http://127.0.0.1:8081", description: A writer}
tags:
  - {name: edge, description: "For clients. The channel's rule says whether a token is needed."}
  - {name: writer, description: "For backends, with the API key."}
  - {name: console, description: "On a writer with `--console`."}
security: [{}, {token: []}, {tokenInQuery: []}]

paths:
  /v1/ws:
    parameters: &several
      - $ref: "#/components/parameters/channels"
      - $ref: "#/components/parameters/afters"
      - $ref: "#/components/parameters/last"
      - $ref: "#/components/parameters/lastEventId"
      - $ref: "#/components/parameters/lastEventIdInQuery"
    get:
      operationId: websocket
      summary: Open a WebSocket with any number of channels, or none
      description: |
        Offer the subprotocol `tailrace`, or none. During a passing fault the handshake succeeds and the socket closes
        with 1012 or 1013, because a browser cannot read a refused handshake's status.

        A command's `ref` is any JSON value. A subscription's `ok` comes before its `subscribed`. `publish`, `edit` and
        `signal` may have `"encoding": "base64"`. A refused `token` leaves the old one in force, and the socket outlives an expired one.
      tags: [edge]
      parameters: &format
        - $ref: "#/components/parameters/format"
      responses: &websocket
        "101": {description: "Each text frame is an `Event`, or the reply to a command."}
        default: &problem {$ref: "#/components/responses/problem"}
  /v1/ws/{channel}:
    parameters: &one
      - $ref: "#/components/parameters/channel"
      - $ref: "#/components/parameters/after"
      - $ref: "#/components/parameters/last"
      - $ref: "#/components/parameters/lastEventId"
      - $ref: "#/components/parameters/lastEventIdInQuery"
    get:
      operationId: websocketChannel
      summary: Subscribe over a WebSocket
      tags: [edge]
      parameters: *format
      responses: *websocket

  /v1/sse:
    parameters: *several
    get:
      operationId: sse
      summary: Subscribe to several channels as server-sent events
      tags: [edge]
      parameters: *format
      responses: &sse
        "200":
          description: |
            `data:` is an `Event`, `id:` the cursor and `event:` the type, except that a message has no `event:`,
            and presence and signals have no `id:`.
            The stream ends when a token's expiry or revocation leaves it no channel.

            Over HTTP/1.1 it is chunked, so a client can tell a cut stream from one that ended. It carries
            `Cache-Control: no-store, no-transform` and `X-Accel-Buffering: no`, so that proxies pass it on as it is.
          content: {text/event-stream: {schema: {type: string}}}
        default: *problem
  /v1/sse/{channel}:
    parameters: *one
    get:
      operationId: sseChannel
      summary: Subscribe as server-sent events
      tags: [edge]
      parameters: *format
      responses: *sse

  /v1/poll:
    parameters: *several
    get:
      operationId: poll
      summary: Wait for the next events of several channels
      tags: [edge]
      parameters: &pollParameters
        - &timeout
          name: timeout
          in: query
          description: Seconds to wait. Without a cursor the answer comes at once.
          schema: {type: number, minimum: 0, maximum: 300, default: 25}
      responses: &poll
        "200":
          headers:
            Content-Encoding: &gzip
              description: If `Accept-Encoding` allows it, and the body is large enough to gain.
              schema: {const: gzip}
          description: |
            The events, or none on timeout or when the edge drains. Send `cursor` as the next poll's `after`.
            Only a poll with no cursor gets `subscribed`. A large backlog comes in several answers.

            If a channel has presence, `cursor` ends with `~` and a mark of what the poller has been told. The whole
            `Presence` comes whenever it differs from that. A signal that falls between two polls is missed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Poll"}}}
        default: *problem
  /v1/poll/{channel}:
    parameters: *one
    get:
      operationId: pollChannel
      summary: Wait for the next events
      tags: [edge]
      parameters: *pollParameters
      responses: *poll

  /v1/iframe:
    parameters: *several
    get:
      operationId: iframe
      summary: Subscribe to several channels through a forever iframe
      tags: [edge]
      parameters: &iframeParameters
        - name: origin
          in: query
          description: |
            The parent page's origin, which alone receives the events. It must be on the edge's `--allow-origin` list.
            Without it, events go to the list's entries that have no wildcard, or to any parent if there is no list.
          schema: {type: string, examples: ["https://example.com"]}
      responses: &iframe
        "200":
          description: |
            A document that hands each `Event` to its parent with `postMessage`. Nothing in a message is run.

            After about 512 KiB it reloads itself from its positions, so `subscribed` comes again. If the stream ends
            for another reason, it posts `{"type": "disconnected"}` and reloads after a pause. A refusal, a failed
            reload or a reset connection posts nothing.

            With `#once` at the end of its URL it never reloads, and a full document posts `{"type": "finished"}`.
          content: {text/html: {schema: {type: string}}}
        default: *problem
  /v1/iframe/{channel}:
    parameters: *one
    get:
      operationId: iframeChannel
      summary: Subscribe through a forever iframe
      tags: [edge]
      parameters: *iframeParameters
      responses: *iframe

  /v1/history/{channel}:
    parameters: &channel
      - $ref: "#/components/parameters/channel"
    get:
      operationId: history
      summary: Read a page of history, by default the newest, or one message
      tags: [edge, writer]
      security: &either [{}, {token: []}, {tokenInQuery: []}, {apiKey: []}]
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
        - name: before
          in: query
          description: The page ends just before this ID. Not with `after`.
          schema: &id {$ref: "#/components/schemas/Id"}
        - $ref: "#/components/parameters/after"
        - name: id
          in: query
          description: The page has only this message. If it is gone, the answer is 404.
          schema: *id
      responses:
        "200":
          description: |
            Messages, oldest first, each with its newest body.
            A page is also bounded by bytes, so go by `more` and not by the count.
          content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}
          headers:
            ETag: {description: "Weak, and the same on every edge and writer.", schema: {type: string}}
            Cache-Control:
              description: Always `no-cache`. It is `public` on an edge if anyone may subscribe, and else `private`.
              schema: {type: string}
            Content-Encoding: *gzip
        "304": {description: "`If-None-Match` names this page."}
        default: *problem
    put:
      operationId: edit
      summary: Replace a message's body
      description: |
        The message keeps its place, ID, `sender`, `info` and `event`. A message that is gone is 404.

        On an edge, the token's `sub` must be the message's `sender`, and the rule's `authors_may` and `edit_for` must
        allow it; else 403. The edit then passes the ban, the lock, the rate limit and the filter, as a post does.
      tags: [edge, writer]
      security: &authorised [{token: []}, {tokenInQuery: []}, {apiKey: []}]
      parameters:
        - &target {name: id, in: query, required: true, schema: *id}
        - $ref: "#/components/parameters/age"
        - name: Idempotency-Key
          in: header
          description: Within the rule's `dedupe_for`, a repeat gets the first answer, and undoes no later edit.
          schema: {type: string}
      requestBody: &message {$ref: "#/components/requestBodies/message"}
      responses:
        "200":
          description: It is edited, now or by the first request with this key.
          content: {application/json: {schema: {$ref: "#/components/schemas/EditReceipt"}}}
        "202": &held
          description: Only on an edge. The filter holds it for approval, and nothing is stored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Held"}}}
        default: *problem
    delete:
      operationId: retract
      summary: Retract one message
      description: |
        An unknown ID is 404. On a writer, any other parameter is 400, and nothing is deleted.

        On an edge, the token's `tailrace.moderate` must match the channel, or its `sub` must be the message's `sender`
        and the rule's `authors_may` must allow it; else 403.
      tags: [edge, writer]
      security: *authorised
      parameters: [*target]
      responses:
        "204": {description: "It is retracted, now or earlier."}
        default: *problem
  /v1/counts:
    get:
      operationId: counts
      summary: Count the messages of up to 100 channels
      description: One channel that the caller may not read refuses the whole request.
      tags: [edge, writer]
      security: *either
      parameters:
        - {name: channel, in: query, schema: {type: array, maxItems: 100, items: {type: string}}}
        - {name: If-None-Match, in: header, schema: {type: string}}
      responses:
        "200":
          description: Edits and retracted messages do not count.
          headers: {ETag: {schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Counts"}}}
        "304": {description: "`If-None-Match` names these counts."}
        default: *problem

  /v1/publish/{channel}:
    parameters: *channel
    post:
      operationId: publish
      summary: Publish one message as a backend, or post it as a client
      description: An edge waits 7 seconds for the writer, plus the rule's `filter_timeout` if it has a filter.
      tags: [edge, writer]
      security: *either
      parameters:
        - name: event
          in: query
          description: A label for subscribers. `open`, `error` and the types of `Event` are reserved, but for `edited`, `presence` and `signal`.
          schema: {type: string}
        - &from
          name: sender
          in: query
          description: Who it is from. An edge ignores it, and takes the token's `sub`.
          schema: {type: string}
        - &info
          name: info
          in: query
          description: A JSON value about the sender. An edge ignores it, and takes the token's.
          schema: {type: string, contentMediaType: application/json}
        - $ref: "#/components/parameters/age"
        - name: Idempotency-Key
          in: header
          description: |
            Makes a retry safe within the rule's `dedupe_for`. The same key with another body or event name is 422.
            A key belongs to one sender and channel. Anonymous posters share theirs, so they should use random ones.
          schema: {type: string}
      requestBody: *message
      responses:
        "201":
          description: It is stored.
          content: &receipt {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}
        "200":
          description: It was stored before under this key.
          content: *receipt
        "202": *held
        default: *problem
  /v1/publish:
    post:
      operationId: publishBatch
      summary: Publish a batch
      tags: [writer]
      servers: &writer [{url: "http://127.0.0.1:8081"}]
      security: &apiKey [{apiKey: []}]
      requestBody:
        required: true
        description: It may be gzipped. A byte order mark, CRLF and blank lines are fine.
        content:
          application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Item"}}}
          application/x-ndjson: {schema: {type: string, description: One `Item` a line.}}
      responses:
        "200":
          description: |
            One result for each item, in order. A channel's items are stored in order, and a bad item fails alone.
            If Redis takes none of the items, the whole request gets 503 or 507.
          content: {application/json: {schema: {$ref: "#/components/schemas/Results"}}}
        default: *problem

  /v1/signal/{channel}:
    parameters: *channel
    post:
      operationId: signal
      summary: Send a signal to those who are subscribed now
      description: |
        The body is at most 4 KiB, and an empty one is `null`. Nothing is stored, and each subscriber gets it at most
        once. On an edge, the caller needs what it needs to post, and the rule's `signals` must list the name.
      tags: [edge, writer]
      security: *either
      parameters:
        - {name: event, in: query, required: true, description: "The signal's name, under the same rules as a message's.", schema: {type: string}}
        - {name: Idempotency-Key, in: header, description: The same signal under the same key is not sent again for 30 seconds., schema: {type: string}}
        - *from
        - *info
      requestBody: *message
      responses:
        "202":
          description: It is on its way.
          content: {application/json: {schema: {$ref: "#/components/schemas/Signalled"}}}
        default: *problem
  /v1/presence/{channel}:
    parameters: *channel
    get:
      operationId: presence
      summary: Who is subscribed to a channel, on all edges
      description: If the channel's rule has no `presence`, the answer is 404.
      tags: [edge, writer]
      security: *either
      responses:
        "200":
          description: "`members` needs the rule to say `members`, and on an edge a token that covers the channel."
          content: {application/json: {schema: {$ref: "#/components/schemas/Room"}}}
        default: *problem

  /v1/channels/{channel}:
    parameters: *channel
    servers: *writer
    get:
      operationId: channelInfo
      summary: Count a channel's messages and subscribers
      tags: [writer]
      security: *apiKey
      responses:
        "200":
          description: Also for a channel that has never been used.
          content: {application/json: {schema: {$ref: "#/components/schemas/Channel"}}}
        default: *problem
    delete:
      operationId: erase
      summary: Erase a channel's history
      description: Any parameter but `channel` is 400, and nothing is deleted.
      tags: [writer]
      security: *apiKey
      parameters:
        - {name: Idempotency-Key, in: header, description: A repeat erases nothing more., schema: {type: string}}
      responses:
        "204": {description: "The history is erased, now or by the first request with this key."}
        default: *problem
  /v1/locks/{channel}:
    parameters: *channel
    servers: *writer
    get:
      operationId: isLocked
      summary: Whether a channel is locked
      tags: [writer]
      security: *apiKey
      responses:
        "200":
          description: Whether it is.
          content: {application/json: {schema: {$ref: "#/components/schemas/Lock"}}}
        default: *problem
    put:
      operationId: lock
      summary: Refuse clients' posts and edits in a channel, with 403 `locked`
      tags: [writer]
      security: *apiKey
      responses:
        "204": {description: "It is locked, now or earlier."}
        default: *problem
    delete:
      operationId: unlock
      summary: Unlock a channel
      tags: [writer]
      security: *apiKey
      responses:
        "204": {description: It is not locked.}
        default: *problem

  /v1/bans:
    servers: *writer
    get:
      operationId: bans
      summary: List the bans in force, newest first
      tags: [writer]
      security: *apiKey
      parameters:
        - &limit {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: cursor, in: query, description: "The last page's `cursor`.", schema: {type: string}}
      responses:
        "200":
          description: A page may be short, so go by `cursor`, which is null on the last.
          content: {application/json: {schema: {$ref: "#/components/schemas/Bans"}}}
        default: *problem
  /v1/bans/{sender}:
    parameters: &sender
      - $ref: "#/components/parameters/sender"
    servers: *writer
    get:
      operationId: banInfo
      summary: Read a sender's ban, or get 404
      tags: [writer]
      security: *apiKey
      responses:
        "200":
          description: The ban.
          content: {application/json: {schema: {$ref: "#/components/schemas/Ban"}}}
        default: *problem
    put:
      operationId: ban
      summary: Refuse a sender's posts and edits, with 403 `banned`
      description: It replaces any earlier ban of theirs. They can still read, and a backend can publish in their name.
      tags: [writer]
      security: *apiKey
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/BanTerms"}}}
      responses:
        "204": {description: "From now on, no post or edit of theirs is stored."}
        default: *problem
    delete:
      operationId: unban
      summary: Lift a ban
      tags: [writer]
      security: *apiKey
      responses:
        "204": {description: The sender has no ban.}
        default: *problem
  /v1/revocations/{sender}:
    parameters: *sender
    servers: *writer
    post:
      operationId: revoke
      summary: End a sender's tokens
      description: |
        Within two seconds, every edge refuses those with an earlier `iat`, or none, with 401 `token_revoked`.
        Subscriptions that need one end with `unsubscribed`.
      tags: [writer]
      security: *apiKey
      responses:
        "204": {description: "It comes at the next whole second, so a token that is signed after it is good."}
        default: *problem
  /v1/messages:
    servers: *writer
    get:
      operationId: sendersMessages
      summary: List a sender's messages
      tags: [writer]
      security: *apiKey
      parameters:
        - {name: sender, in: query, required: true, schema: {type: string}}
        - &match {$ref: "#/components/parameters/match"}
        - &since
          name: since
          in: query
          description: Skips older messages.
          schema: {type: string, examples: [1d]}
      responses:
        "200":
          description: |
            The schema is that of each line. A `Gap` stands for a message whose body is lost. Skip empty lines.
            After a `Failure`, or if the chunked body is cut, the list is not whole.
          content:
            application/x-ndjson:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/Message"
                  - $ref: "#/components/schemas/Gap"
                  - $ref: "#/components/schemas/Failure"
        default: *problem
  /v1/senders/{sender}:
    parameters: *sender
    servers: *writer
    get:
      operationId: senderInfo
      summary: A sender's connections and channels, and whether they are banned
      tags: [writer]
      security: *apiKey
      responses:
        "200":
          description: Also for a sender that has never been seen.
          content: {application/json: {schema: {$ref: "#/components/schemas/Sender"}}}
        default: *problem
    delete:
      operationId: retractAll
      summary: Retract all of a sender's messages
      description: It is safe to repeat, and stops if the caller hangs up. Any other parameter is 400.
      tags: [writer]
      security: *apiKey
      parameters: [*match, *since]
      responses:
        "200":
          description: |
            The schema is that of each line, and one comes each second. Unless the last is `Done`, ask again.
          content:
            application/x-ndjson:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/Progress"
                  - $ref: "#/components/schemas/Done"
                  - $ref: "#/components/schemas/Failure"
        default: *problem

  /v1/channels:
    servers: *writer
    get:
      operationId: channels
      summary: List the stored channels, in no order
      description: |
        A request searches for about a second. A channel that exists throughout is on some page, and may be on two.
        Erased channels are left out. Any writer takes a cursor, with the same `match`.
      tags: [writer]
      security: *apiKey
      parameters:
        - *match
        - *limit
        - &pageCursor {name: cursor, in: query, description: "The last page's `cursor`.", schema: {type: string}}
      responses:
        "200":
          description: A page may be short or empty, so go by `cursor`, which is null on the last.
          content: {application/json: {schema: {$ref: "#/components/schemas/Channels"}}}
        default: *problem
  /v1/senders:
    servers: *writer
    get:
      operationId: senders
      summary: List the connected senders, by name
      tags: [writer]
      security: *apiKey
      parameters:
        - {name: match, in: query, description: Only the senders that match this pattern., schema: {type: string}}
        - *limit
        - *pageCursor
      responses:
        "200":
          description: The last page's `cursor` is null.
          content: {application/json: {schema: {$ref: "#/components/schemas/Senders"}}}
        default: *problem
  /v1/status:
    servers: *writer
    get:
      operationId: status
      summary: Every edge and writer, and the memory of each Redis primary
      tags: [writer]
      security: *apiKey
      responses:
        "200":
          description: A process that has lost its connection to Redis is not listed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: *problem
  /v1/rules/{channel}:
    parameters: *channel
    servers: *writer
    get:
      operationId: explain
      summary: A channel's rule on this writer, and why
      tags: [writer]
      security: *apiKey
      responses:
        "200":
          description: Also for a channel that no rule matches.
          content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}
        default: *problem
  /v1/hidden:
    servers: *writer
    get:
      operationId: hidden
      summary: The messages that shortened rules hide, and will delete
      tags: [writer]
      security: *apiKey
      responses:
        "200":
          description: As the last sweep counted them.
          content: {application/json: {schema: {$ref: "#/components/schemas/Hidden"}}}
        default: *problem

  /v1/firehose:
    servers: *writer
    get:
      operationId: firehose
      summary: Wait for the next events of all channels whose rule has `firehose = true`
      tags: [writer]
      security: *apiKey
      parameters:
        - name: after
          in: query
          description: The last answer's `cursor`, or `0` for the oldest that is kept. Without it, a cursor for now.
          schema: {type: string}
        - *match
        - *limit
        - *timeout
      responses:
        "200":
          description: Each entry once and in its channel's order, or a gap. Keep `cursor` from an empty answer too.
          content: {application/json: {schema: {$ref: "#/components/schemas/Firehose"}}}
        default: *problem
  /v1/webhooks:
    servers: *writer
    get:
      operationId: webhooks
      summary: How far each webhook has got
      tags: [writer]
      security: *apiKey
      responses:
        "200":
          description: Those of the writer's config.
          content: {application/json: {schema: {$ref: "#/components/schemas/Webhooks"}}}
        default: *problem
  /v1/webhooks/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
    servers: *writer
    get:
      operationId: webhook
      summary: How far one webhook has got
      tags: [writer]
      security: *apiKey
      responses:
        "200":
          description: Its state.
          content: {application/json: {schema: {$ref: "#/components/schemas/Webhook"}}}
        default: *problem
    put:
      operationId: moveWebhook
      summary: Skip or rewind a webhook
      tags: [writer]
      security: *apiKey
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [cursor]
              properties:
                cursor: {type: string, description: "A cursor of the firehose, `now`, or `0` for the oldest that is kept."}
      responses:
        "204": {description: It goes on from there.}
        default: *problem

  /v1/client.js:
    get:
      operationId: browserClient
      summary: The browser client, an ES module
      tags: [edge]
      security: []
      responses:
        "200":
          description: The module.
          headers: {Content-Encoding: *gzip}
          content: {text/javascript: {schema: {type: string}}}
        "304": {description: "`If-None-Match` names this version."}
        default: *problem
  /console:
    servers: *writer
    get:
      operationId: console
      summary: The console, a page that calls the writer's routes
      description: Its scripts and styles are under `/console/`.
      tags: [console]
      security: []
      responses:
        "200": {description: The page., content: {text/html: {schema: {type: string}}}}
        "304": {description: "`If-None-Match` names this version."}
        default: *problem
  /console/ticket:
    servers: *writer
    post:
      operationId: redeemTicket
      summary: Exchange the ticket in the link of `tailrace dev` for the API key
      description: Any other writer answers 404.
      tags: [console]
      security: [{ticket: []}]
      responses:
        "200":
          description: The key.
          content: {application/json: {schema: {type: object, required: [key], properties: {key: {type: string}}}}}
        default: *problem
  /healthz:
    get:
      operationId: liveness
      summary: Whether the process is alive
      tags: [edge, writer]
      security: []
      responses: &probe
        "200": {description: It is., content: {application/json: {schema: {type: object}}}}
        default: *problem
  /readyz:
    get:
      operationId: readiness
      summary: Whether it should be sent traffic
      description: 200 from when every worker has first reached Redis until the process is told to stop.
      tags: [edge, writer]
      security: []
      responses: *probe

webhooks:
  events:
    post:
      operationId: deliverEvents
      summary: What a writer sends to the `url` of each of its `[[webhooks]]`
      description: |
        Events come at least once, and in each channel's order. The request is signed with `TAILRACE_HOOK_SECRET`, as
        Standard Webhooks specifies.
      security: []
      parameters:
        - {name: webhook-id, in: header, required: true, description: A retry has the same., schema: {type: string}}
        - {name: webhook-timestamp, in: header, required: true, schema: {type: string}}
        - {name: webhook-signature, in: header, required: true, schema: {type: string}}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Delivery"}}}
      responses:
        2XX: {description: The site has the events.}
        default: {description: "The request is retried with backoff, without end."}

components:
  securitySchemes:
    apiKey: {type: http, scheme: bearer, description: "The writer's `TAILRACE_API_KEY`."}
    ticket: {type: http, scheme: bearer, description: "Random, and good until `tailrace dev` stops."}
    token: {type: http, scheme: bearer, bearerFormat: JWT, description: "A client's token, for an edge."}
    tokenInQuery: {type: apiKey, in: query, name: token, description: "The same, where a header cannot be set."}

  parameters:
    channel:
      name: channel
      in: path
      required: true
      description: |
        1 to 255 bytes of UTF-8 with no `*` or control characters. Case matters. It is the rest of the path,
        percent-decoded once, so `room/7` and `room%2F7` are the same.
      schema: {type: string, minLength: 1, maxLength: 255}
    channels:
      name: channel
      in: query
      description: Repeated, up to 100 times by default.
      schema: {type: array, items: {type: string}}
    sender:
      name: sender
      in: path
      required: true
      description: A token's `sub`, percent-encoded.
      schema: {type: string, minLength: 1}
    match:
      name: match
      in: query
      description: Only the channels that match this pattern.
      schema: {type: string, default: "*", examples: ["comments:*"]}
    age:
      name: age
      in: query
      description: On an edge, the seconds since a resent request's first try. Near `dedupe_for`, it gets 409.
      schema: {type: number, minimum: 0}
    after:
      name: after
      in: query
      description: A cursor to start after. `0` is everything retained.
      schema: {type: string}
    afters:
      name: after
      in: query
      description: One opaque cursor for all the channels, or an ID after each `channel`.
      schema: {type: array, items: {type: string}}
    last:
      name: last
      in: query
      description: Without a cursor, start with this many of the newest messages. A `latest` channel gives its value anyway.
      schema: {type: integer, minimum: 0, maximum: 10000}
    lastEventId:
      name: Last-Event-ID
      in: header
      description: A cursor, which wins over `lastEventId`, `after` and `last`.
      schema: {type: string}
    lastEventIdInQuery:
      name: lastEventId
      in: query
      description: >-
        For clients that cannot set the header. It wins over `after` and `last`. `last-event-id`, `last_event_id` and
        `evs_last_event_id` mean the same, in upper or lower case.
      schema: {type: string}
    format:
      name: format
      in: query
      description: |
        `raw` sends a message's body without its envelope, and a JSON string without its quotes. A poll, the iframe and
        history refuse it.

        On SSE, CR and CRLF arrive as LF, and bytes as base64. On a WebSocket, bytes arrive as a binary frame. Other
        events and replies stay JSON, with each `<` escaped so that htmx ignores them.
      schema: {enum: [json, raw], default: json}

  requestBodies:
    message:
      description: |
        The message. With `Content-Encoding: gzip` it is unpacked, and its size limit holds before and after.

        | `Content-Type` | subscribers' `data` |
        | --- | --- |
        | `application/json`, `…+json` | the same JSON value, big numbers intact; invalid JSON is 400 |
        | `text/*`, XML, YAML, TOML, NDJSON, JavaScript, GraphQL, SQL | a string, or base64 if the body is not valid in its `charset` (UTF-8 by default) |
        | none, or curl's default form type | JSON if it parses, else a string if it is UTF-8, else base64 |
        | any other | base64 |
      content: {application/json: {schema: {}}, text/*: {schema: {type: string}}, application/octet-stream: {}}

  responses:
    problem:
      description: An RFC 9457 problem document.
      headers:
        Retry-After: {description: "Seconds to wait, with 429 and 503.", schema: {type: integer}}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}

  schemas:
    Id: {type: string, pattern: "^[0-9]+-[0-9]+$", examples: [1766656800417-42]}
    Event:
      oneOf:
        - $ref: "#/components/schemas/Subscribed"
        - $ref: "#/components/schemas/Message"
        - $ref: "#/components/schemas/Edited"
        - $ref: "#/components/schemas/Gap"
        - $ref: "#/components/schemas/Retracted"
        - $ref: "#/components/schemas/Deleted"
        - $ref: "#/components/schemas/Presence"
        - $ref: "#/components/schemas/Signal"
        - $ref: "#/components/schemas/Unsubscribed"
        - $ref: "#/components/schemas/Ping"
    Subscribed:
      type: object
      required: [type, channel, id, head]
      properties: {type: {const: subscribed}, channel: {type: string}, id: *id, head: *id}
    Message:
      type: object
      required: [type, channel, id, data]
      properties:
        type: {const: message}
        channel: {type: string}
        id: *id
        data: {description: Any JSON value.}
        encoding: {const: base64}
        event: {type: string}
        sender: {type: string}
        info: {description: Any JSON value about the sender.}
        content_type: {type: string, description: "The publisher's Content-Type, on a site that has Nchan locations."}
        event_type: {type: string, description: "In place of `event`, a reserved name that a location's publisher gave."}
        event_id: {type: string, description: A push stream publisher's Event-Id.}
        edited: {allOf: [*id], description: "The ID of the newest edit, whose body `data` is."}
    Edited:
      type: object
      required: [type, channel, id, target, data]
      properties:
        type: {const: edited}
        channel: {type: string}
        id: *id
        target: *id
        data: {description: "The new body of the message `target`."}
        encoding: {const: base64}
    Gap:
      type: object
      required: [type, channel, id, reason, missed]
      properties:
        type: {const: gap}
        channel: {type: string}
        id: *id
        reason: {type: string, examples: [trimmed, reset]}
        missed: {type: [integer, "null"]}
    Retracted:
      type: object
      required: [type, channel, id, target]
      properties: {type: {const: retracted}, channel: {type: string}, id: *id, target: *id}
    Deleted:
      type: object
      required: [type, channel, id]
      properties: {type: {const: deleted}, channel: {type: string}, id: *id}
    Presence:
      description: |
        With `members`, the whole list. With `joined` and `left`, a difference: drop `left`, then append `joined`.
        With neither, only the count, so forget any list.
      type: object
      required: [type, channel, count]
      dependentRequired: {joined: [left], left: [joined]}
      properties:
        type: {const: presence}
        channel: {type: string}
        count: &count {type: integer, description: "Distinct senders, plus the connections that have none."}
        members: &members {type: array, maxItems: 100, items: {$ref: "#/components/schemas/Member"}}
        joined: *members
        left: {type: array, items: {type: string}}
    Member:
      type: object
      required: [sender]
      properties: {sender: {type: string}, info: {description: Any JSON value about the sender.}}
    Room:
      type: object
      required: [channel, count]
      properties: {channel: {type: string}, count: *count, members: *members}
    Signal:
      type: object
      required: [type, channel, event, data]
      properties:
        type: {const: signal}
        channel: {type: string}
        event: {type: string}
        data: {description: Any JSON value.}
        encoding: {const: base64}
        sender: {type: string}
        info: {description: Any JSON value about the sender.}
    Signalled:
      type: object
      required: [channel]
      properties: {channel: {type: string}}
    Unsubscribed:
      type: object
      required: [type, channel, code]
      properties:
        type: {const: unsubscribed}
        channel: {type: string}
        code: {type: string, examples: [token_expired, token_revoked, forbidden, unauthorized, no_rule]}
    Ping:
      type: object
      required: [type]
      properties: {type: {const: ping}}
    Poll:
      type: object
      required: [events, cursor]
      properties:
        events: {type: array, items: {$ref: "#/components/schemas/Event"}}
        cursor: {type: string}
    FirehoseEvents:
      type: array
      items:
        oneOf:
          - $ref: "#/components/schemas/Message"
          - $ref: "#/components/schemas/Edited"
          - $ref: "#/components/schemas/Gap"
          - $ref: "#/components/schemas/FirehoseGap"
          - $ref: "#/components/schemas/Retracted"
          - $ref: "#/components/schemas/Deleted"
    FirehoseGap:
      description: The reader fell off the firehose, or Redis lost data. Events of any channel may be missing.
      type: object
      required: [type, channel, id, reason, missed]
      properties:
        type: {const: gap}
        channel: {type: "null"}
        id: {type: "null"}
        reason: {type: string, examples: [trimmed, reset]}
        missed: {type: "null"}
    Firehose:
      type: object
      required: [events, cursor]
      properties: {events: {$ref: "#/components/schemas/FirehoseEvents"}, cursor: {type: string}}
    Delivery:
      type: object
      required: [events]
      properties:
        events:
          anyOf:
            - $ref: "#/components/schemas/FirehoseEvents"
            - {type: array, items: {$ref: "#/components/schemas/Occupancy"}}
    Occupancy:
      description: With `occupancy = true`, a channel with presence has got its first subscriber, or lost its last.
      type: object
      required: [type, channel]
      properties: {type: {enum: [occupied, vacated]}, channel: {type: string}}
    Webhook:
      type: object
      required: [name, match, cursor, lag, last_error, skip_to]
      properties:
        name: {type: string}
        match: {type: string}
        cursor: {type: string}
        lag: {type: number, description: "The age in seconds of the oldest event that has not been delivered, or 0."}
        last_error: {type: [string, "null"], description: Null again after a 2xx.}
        skip_to: {type: [string, "null"], description: The cursor just past the request that is failing.}
    Webhooks:
      type: object
      required: [webhooks]
      properties: {webhooks: {type: array, items: {$ref: "#/components/schemas/Webhook"}}}
    History:
      type: object
      required: [messages, cursor, more]
      properties:
        messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
        cursor: *id
        more: {type: boolean}
        gap: {$ref: "#/components/schemas/Gap", description: "What followed `after` is lost, or a blob of this page is."}
    Receipt:
      type: object
      required: [channel, id]
      properties:
        channel: {type: string}
        id: *id
        repeated: {const: true, description: "Only in a batch's results: the key was used before, so nothing was stored."}
    EditReceipt:
      type: object
      required: [channel, id, target]
      properties: {channel: {type: string}, id: {allOf: [*id], description: The edit's own ID.}, target: *id}
    Held:
      type: object
      required: [channel, held]
      properties: {channel: {type: string}, held: {const: true}}
    Counts:
      type: object
      required: [counts]
      properties: {counts: {type: object, additionalProperties: {type: integer}}}
    Item:
      type: object
      required: [channel, data]
      additionalProperties: false
      properties:
        channel: {type: string}
        data: {description: Any JSON value.}
        encoding: {const: base64}
        event: {type: string}
        key: {type: string, description: Its idempotency key.}
        sender: {type: string}
        info: {description: Any JSON value about the sender.}
    Results:
      type: object
      required: [results]
      properties:
        results:
          type: array
          items:
            oneOf:
              - $ref: "#/components/schemas/Receipt"
              - $ref: "#/components/schemas/Failure"
    Failure:
      type: object
      required: [error]
      properties: {error: {$ref: "#/components/schemas/Problem"}}
    Channel:
      type: object
      required: [channel, messages, last_id, subscribers]
      properties:
        channel: {type: string}
        messages: {type: integer, description: How many are retained and not retracted.}
        last_id: {oneOf: [*id, {type: "null"}], description: The newest entry of any type.}
        subscribers: {type: [integer, "null"], description: On all edges that answer within a second; null if Redis is too full to ask them.}
    Channels:
      type: object
      required: [channels, cursor]
      properties:
        channels:
          type: array
          items:
            type: object
            required: [channel, messages, last_id]
            properties:
              channel: {type: string}
              messages: {type: [integer, "null"], description: "Null, like `last_id`, if the channel's keys are damaged."}
              last_id: {oneOf: [*id, {type: "null"}]}
        cursor: {type: [string, "null"]}
    Senders:
      type: object
      required: [senders, cursor]
      properties:
        senders:
          type: array
          items:
            type: object
            required: [sender, connections]
            properties: {sender: {type: string}, connections: {type: integer}}
        cursor: {type: [string, "null"]}
        incomplete: &incomplete
          type: string
          description: Present only if something is missing from the answer. It says what.
          examples: [1 of 4 workers did not answer]
    Sender:
      type: object
      required: [sender, connections, channels, banned]
      properties:
        sender: {type: string}
        connections: {type: integer}
        channels: {type: array, maxItems: 1000, items: {type: string}}
        banned: {type: boolean, description: In any channel.}
        incomplete: *incomplete
    Status:
      type: object
      required: [edges, writers, redis]
      properties:
        edges: &processes {type: array, items: {$ref: "#/components/schemas/Process"}}
        writers: *processes
        redis:
          type: array
          items:
            type: object
            required: [name, used_bytes, limit_bytes]
            properties:
              name: {type: string}
              used_bytes: {type: [integer, "null"], description: Null if the primary did not answer.}
              limit_bytes: {type: [integer, "null"], description: "Its `maxmemory`, if it has one."}
        incomplete: *incomplete
    Process:
      type: object
      required: [id, name, started, at, workers, config, connections, counters, latency]
      properties:
        id: {type: string, description: "New at each start. Under one ID, counters only grow."}
        name: {type: string, description: Its host's name and its port.}
        started: {type: integer, description: "Milliseconds since 1970, by its own clock."}
        at: {type: integer, description: "Likewise, when it answered."}
        workers: {type: integer}
        config: {type: [string, "null"], description: "The config's digest, or null while its workers differ."}
        connections: {type: integer, description: 0 for a writer.}
        counters:
          type: object
          description: The metrics' counters, without `tailrace_` and `_total`, each summed over its labels.
          additionalProperties: {type: integer}
        latency:
          type: [object, "null"]
          description: An edge's delivery latency, in seconds.
          required: [bounds, counts, sum]
          properties:
            bounds: {type: array, items: {type: number}}
            counts: {type: array, items: {type: integer}, description: For each bucket alone. The last has no bound.}
            sum: {type: number}
    Explanation:
      type: object
      required: [channel, rule, skipped, values]
      properties:
        channel: {type: string}
        rule: {oneOf: [&numbered {$ref: "#/components/schemas/NumberedRule"}, {type: "null"}]}
        skipped: {type: array, items: *numbered, description: "The earlier rules, none of which matches."}
        values:
          type: array
          items:
            type: object
            required: [key, value, source]
            properties:
              key: {type: string}
              value: {type: string, description: Text to show. A URL is withheld.}
              source: {enum: [rule, defaults, built-in]}
    NumberedRule:
      type: object
      required: [number, match]
      properties: {number: {type: integer, minimum: 1}, match: {type: string}}
    Hidden:
      type: object
      required: [hidden, counted_at]
      properties:
        hidden:
          type: array
          items:
            type: object
            required: [match, messages, deletes_at]
            properties:
              match: {type: string, description: The rule's.}
              messages: {type: integer}
              deletes_at: {type: integer, description: Milliseconds since 1970.}
        counted_at: {type: [integer, "null"], description: "Likewise, or null until a sweep has ended under the present rules."}
    Lock:
      type: object
      required: [channel, locked]
      properties: {channel: {type: string}, locked: {type: boolean}}
    BanTerms:
      type: object
      additionalProperties: false
      properties:
        match: {type: string, default: "*", description: The channels that it covers.}
        for: {type: string, default: forever, examples: [90s, 7d]}
        reason: {type: string, maxLength: 1000, description: "The `detail` of the sender's refusals."}
    Ban:
      type: object
      required: [sender, match, reason, since, until]
      properties:
        sender: {type: string}
        match: {type: string}
        reason: {type: [string, "null"]}
        since: {type: integer, description: Milliseconds since 1970.}
        until: {type: [integer, "null"], description: "Likewise, or null for a ban without end."}
    Bans:
      type: object
      required: [bans, cursor]
      properties:
        bans: {type: array, items: {$ref: "#/components/schemas/Ban"}}
        cursor: {type: [string, "null"]}
    Progress:
      type: object
      required: [retracted, channels]
      properties:
        retracted: {type: integer}
        channels: {type: integer, description: How many have been searched.}
    Done:
      type: object
      required: [done, retracted]
      properties: {done: {const: true}, retracted: {type: integer}}
    Problem:
      type: object
      required: [code, detail, status]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string, description: "The cause, for a person."}
        retry_after: {type: integer, description: Seconds to wait before trying again.}
        code:
          description: Stable. `bad_key` is about the idempotency key, and `too_deep` about the nesting of JSON.
          enum: [bad_request, bad_channel, bad_cursor, bad_parameter, bad_json, bad_event, bad_key, bad_command,
            too_deep, too_many_channels, unauthorized, token_expired, forbidden, no_rule, not_found,
            method_not_allowed, request_timeout, already_subscribed, not_subscribed, too_large, url_too_long,
            too_late, key_reused, rejected, upgrade_required, rate_limited, headers_too_large, internal,
            unsupported_encoding, unavailable, busy, storage_full, banned, locked, token_revoked]

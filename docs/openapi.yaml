openapi: 3.1.0
info:
  title: Tailrace
  version: 0.1.0
  license: {name: MIT, identifier: MIT}
  description: |
    The HTTP routes of an edge and a writer. An operation's tags say which of the two serves it.
    `reference/protocol.md` has the meaning of cursors, events and WebSocket commands.

    On every route `?channel=NAME` may stand in for the `{channel}` of the path.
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

        A command's `ref` is any JSON value. A subscription's `ok` comes before its `subscribed`. `publish` may have
        `"encoding": "base64"`. A refused `token` leaves the old one in force, and the socket outlives an expired one.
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
            `data:` is an `Event`, `id:` the cursor and `event:` the type, except that a message has no `event:`.
            The stream ends when a token's expiry leaves it no channel.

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
        - name: timeout
          in: query
          description: Seconds to wait. Without a cursor the answer comes at once.
          schema: {type: number, minimum: 0, maximum: 300, default: 25}
      responses: &poll
        "200":
          description: |
            The events, or none on timeout or when the edge drains. Send `cursor` as the next poll's `after`.
            Only a poll with no cursor gets `subscribed`. A large backlog comes in several answers.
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
      summary: Read a page of history, by default the newest
      tags: [edge, writer]
      security: &either [{}, {token: []}, {tokenInQuery: []}, {apiKey: []}]
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
        - name: before
          in: query
          description: The page ends just before this ID. Not with `after`.
          schema: &id {$ref: "#/components/schemas/Id"}
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: Messages, oldest first. A page is also bounded by bytes, so go by `more` and not by the count.
          content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}
        default: *problem
    delete:
      operationId: retract
      summary: Retract one message
      description: An unknown ID is 404. Any other parameter is 400, and nothing is deleted.
      tags: [writer]
      servers: &writer [{url: "http://127.0.0.1:8081"}]
      security: &apiKey [{apiKey: []}]
      parameters:
        - {name: id, in: query, required: true, schema: *id}
      responses:
        "204": {description: "It is retracted, now or earlier."}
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
          description: A label for subscribers. The types of `Event` are reserved, and so are `open` and `error`.
          schema: {type: string}
        - name: sender
          in: query
          description: Who the message is from. An edge ignores it, and takes the token's `sub`.
          schema: {type: string}
        - name: age
          in: query
          description: On an edge, the seconds since a resent post's first try. Near `dedupe_for`, it gets 409.
          schema: {type: number, minimum: 0}
        - name: Idempotency-Key
          in: header
          description: |
            Makes a retry safe within the rule's `dedupe_for`. The same key with another body or event name is 422.
            A key belongs to one sender and channel. Anonymous posters share theirs, so they should use random ones.
          schema: {type: string}
      requestBody:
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
        "201":
          description: It is stored.
          content: &receipt {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}
        "200":
          description: It was stored before under this key.
          content: *receipt
        default: *problem
  /v1/publish:
    post:
      operationId: publishBatch
      summary: Publish a batch
      tags: [writer]
      servers: *writer
      security: *apiKey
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

  /v1/client.js:
    get:
      operationId: browserClient
      summary: The browser client, an ES module
      tags: [edge]
      security: []
      responses:
        "200": {description: The module., content: {text/javascript: {schema: {type: string}}}}
        "304": {description: "`If-None-Match` names this version."}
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

components:
  securitySchemes:
    apiKey: {type: http, scheme: bearer, description: "The writer's `TAILRACE_API_KEY`."}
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
      description: Without a cursor, start with this many of the newest messages.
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
        - $ref: "#/components/schemas/Gap"
        - $ref: "#/components/schemas/Retracted"
        - $ref: "#/components/schemas/Deleted"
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
    Unsubscribed:
      type: object
      required: [type, channel, code]
      properties:
        type: {const: unsubscribed}
        channel: {type: string}
        code: {type: string, examples: [token_expired, forbidden]}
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
              - type: object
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
            unsupported_encoding, unavailable, busy, storage_full]

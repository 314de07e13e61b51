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
      description: Offer the subprotocol `tailrace`, or none.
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
          description: "`data:` is an `Event`, `id:` the cursor and `event:` the type."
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
          description: The events, or none on timeout. Send `cursor` as the next poll's `after`.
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
          description: The parent page's origin, which alone receives the events.
          schema: {type: string, examples: ["https://example.com"]}
      responses: &iframe
        "200":
          description: A document that hands each `Event` to its parent with `postMessage`.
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
          description: Messages, oldest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}
        default: *problem
    delete:
      operationId: retract
      summary: Retract one message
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
      tags: [edge, writer]
      security: *either
      parameters:
        - {name: event, in: query, description: A label for subscribers., schema: {type: string}}
        - name: sender
          in: query
          description: Who the message is from. An edge ignores it, and takes the token's `sub`.
          schema: {type: string}
        - name: age
          in: query
          description: On an edge, the seconds since a resent post's first try. Near `dedupe_for`, it gets 409.
          schema: {type: number, minimum: 0}
        - {name: Idempotency-Key, in: header, description: Makes a retry safe., schema: {type: string}}
      requestBody:
        description: The message.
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
        content:
          application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Item"}}}
          application/x-ndjson: {schema: {type: string, description: One `Item` a line.}}
      responses:
        "200":
          description: One result for each item, in order. A bad item fails alone.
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
      description: 1 to 255 bytes of UTF-8 with no `*` or control characters. It may hold slashes.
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
      description: "`raw` sends a message's body without its envelope. A poll, the iframe and history refuse it."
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
        gap: {$ref: "#/components/schemas/Gap"}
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
          enum: [bad_request, bad_channel, bad_cursor, bad_parameter, bad_json, bad_event, bad_key, bad_command,
            too_deep, too_many_channels, unauthorized, token_expired, forbidden, no_rule, not_found,
            method_not_allowed, request_timeout, already_subscribed, not_subscribed, too_large, url_too_long,
            too_late, key_reused, rejected, upgrade_required, rate_limited, headers_too_large, internal,
            unsupported_encoding, unavailable, busy, storage_full]

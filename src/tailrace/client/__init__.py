"""The Python client, whose public names are those that `tailrace` exports.

Only `blocking` and `asynchronous` do I/O. The other modules decide, for both, what to send, what an answer
means and when to try again. A method that sends one request is written once, as a function of `publishing`,
`history` or `moderation` that returns a `Call`.
"""

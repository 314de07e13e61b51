"""The Python client, whose public names are those that `tailrace` exports.

Only `blocking` and `asynchronous` do I/O. What to send, what an answer means and when to try again is
decided once, in the other modules, for both. So is each method that sends one request: it is a function
of `publishing`, `history` or `moderation` that returns a `Call`.
"""

"""Rates of posts and retractions, counted in Redis for each sender, or each address where there is none."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from tailrace_shared.config.limits import Limits
from tailrace_shared.config.rules import Rate, Rule
from tailrace_shared.http.author import Author
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.append.posts import count_posts
from tailrace_shared.streams.log import Log


@asynccontextmanager
async def rate_limited(log: Log, rule: Rule, author: Author) -> AsyncIterator[None]:
    """Count a post or refuse it. A 503 from the block is our fault, so the post is then given back."""
    if (rate := rule.rate_limit) is None:
        yield
        return
    counter = await _count(log, rule.match.encode(), rate, author, "posts")
    try:
        yield
    except Problem as problem:
        if problem.status == 503:
            with suppress(Problem):
                await count_posts(log, counter, rate, -1)
        raise


async def count_retraction(log: Log, limits: Limits, author: Author) -> None:
    """Apart from posts, so that an author at their limit can still take one back."""
    await _count(log, b"", Rate(limits.retractions_per_minute, 60_000), author, "retractions")


async def _count(log: Log, scope: bytes, rate: Rate, author: Author, what: str) -> bytes:
    """Returns the counter's name, or raises the refusal."""
    counter = author.counter(scope)
    if wait := await log.with_retries(lambda: count_posts(log, counter, rate, 1)):
        detail = f"too many {what}: the limit is {rate.count} in {rate.per / 1000:g} seconds"
        raise Problem("rate_limited", detail, retry_after=math.ceil(wait / 1000))
    return counter

"""Giving memory back to the system under load, and after many clients have left.

Full collections are rare here, and glibc keeps all that is freed below the last byte in use.
"""

import asyncio
import ctypes
import gc
import platform
from collections.abc import Callable

from tailrace_shared.http.budget import BUDGET

_LOOK_SECONDS = 0.25
_SETTLE_SECONDS = 2.5  # an edge keeps an unused feed for two
_WORTH_BYTES = 16 * 1024 * 1024


async def tidy(held: Callable[[], int], forget: Callable[[], None]) -> None:
    """Collect garbage whenever the bytes `held` have halved: the pause is then small beside the work before.

    `forget` empties caches: one small object that stays keeps a megabyte of Python's heap.
    """
    trim = ctypes.CDLL(None).malloc_trim if platform.libc_ver()[0] == "glibc" else None
    peak = 0
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        if trim is not None and BUDGET.used > BUDGET.most // 2:
            trim(0)  # the holes that large pages leave can be as much again
        peak = max(peak, now := held())
        if peak - now > max(now, _WORTH_BYTES):
            await asyncio.sleep(_SETTLE_SECONDS)
            if (now := held()) < peak // 2:
                forget()
                gc.collect()
                if trim is not None:
                    trim(0)
                peak = now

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
_SETTLE_SECONDS = 2.5  # an edge keeps an unused feed for 2 seconds
_WORTH_BYTES = 16 * 1024 * 1024


async def release_memory(held: Callable[[], int], clear_caches: Callable[[], None]) -> None:
    """Collect garbage whenever the bytes `held` have halved, which keeps the pauses rare.

    Caches are cleared first, since one small object that survives pins a megabyte of Python's heap.
    """
    trim = ctypes.CDLL(None).malloc_trim if platform.libc_ver()[0] == "glibc" else lambda _: None
    peak = 0
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        if BUDGET.used > BUDGET.most // 2:
            trim(0)  # fragmentation from large pages can double the memory in use
        peak = max(peak, now := held())
        if peak - now > max(now, _WORTH_BYTES):
            await asyncio.sleep(_SETTLE_SECONDS)
            if (now := held()) < peak // 2:
                clear_caches()
                gc.collect()
                trim(0)
                peak = now

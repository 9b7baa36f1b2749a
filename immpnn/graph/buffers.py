"""Large arrays on the CPU, whose memory is used again once nothing refers to them.

The C allocator hands a large block back to the system when it is freed, so each step would pay for
fresh pages, which can take longer than the arithmetic. torch keeps a GPU's memory for this reason.
"""

import math
import os
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGE = 2**19  # bytes; smaller arrays are left to the allocator
MAX_SPARE = 2**33  # bytes that are kept while nothing uses them
SLACK = 1.125  # how much larger than needed a block should be at most, and all blocks together
MARGIN = 2**24  # bytes by which all blocks together may exceed that on small graphs


class _Pool:
    """Holds little more than was ever in use at once."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # the collector may return a block in the middle of `take`
        self.spare: list[NDArray[np.uint8]] = []
        self.idle = self.used = self.peak = 0

    def take(self, size: int) -> NDArray[np.uint8]:
        with self.lock:
            if (k := self.find(size, SLACK)) is None and (k := self.find(size, 2)) is None:
                block = np.empty(size + size // 32, np.uint8)  # the next draw may be larger
            else:
                block = self.spare.pop(k)
                self.idle -= len(block)
            self.used += len(block)
            self.peak = max(self.peak, self.used)
            self.trim(max(self.peak * SLACK, min(2 * self.peak, self.peak + MARGIN)) - self.used)
            return block

    def find(self, size: int, slack: float) -> int | None:
        """The latest spare block that fits, since it may still be in a cache."""
        places = reversed(range(len(self.spare)))
        return next((k for k in places if size <= len(self.spare[k]) <= size * slack), None)

    def give_back(self, block: NDArray[np.uint8]) -> None:
        with self.lock:
            self.used -= len(block)
            if self.idle + len(block) <= MAX_SPARE:
                self.spare.append(block)
                self.idle += len(block)

    def trim(self, most: float) -> None:
        while self.spare and self.idle > most:
            freed = len(self.spare.pop(0))
            self.idle -= freed


_POOL = _Pool()
if hasattr(os, "register_at_fork"):  # another thread may hold the lock at that moment
    os.register_at_fork(after_in_child=lambda: setattr(_POOL, "lock", threading.RLock()))


def buffer(dtype: Any, *shape: int) -> NDArray[Any]:
    """An uninitialised array. A large one starts at a cache line."""
    count = math.prod(shape)
    if (size := count * np.dtype(dtype).itemsize) < LARGE:
        return np.empty(shape, dtype)
    block = _POOL.take(size + 64)
    # Through a memoryview, so that all further views keep `whole` alive, and not only `block`.
    whole = np.frombuffer(block.data, dtype, count, -block.ctypes.data % 64)
    weakref.finalize(whole, _POOL.give_back, block).atexit = False
    return whole.reshape(shape)


def empty_cache() -> None:
    """Hand the CPU memory that is kept for later steps back to the system."""
    with _POOL.lock:
        _POOL.trim(0)
        _POOL.peak = _POOL.used

"""Compiling kernels, and running them on torch's threads."""

import logging
import os
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import torch
from numba import prange
from numba.core import cgutils, event
from numba.extending import intrinsic

from immpnn.ops.cpu.caching import private_folder, warn_uncached

# numba notices edits only in a kernel's own file, so cache entries are named after all of them.
_SOURCES = zlib.crc32(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py"))))

# Below this many array entries per thread, waking a thread costs more than it saves.
_GRAIN = 8192

_launching = threading.Lock()  # numba's fallback threading layer aborts on concurrent launches
_forked = False

# For a kernel's helpers. Without reference counts they cannot allocate, and arrays pass for free.
inner = numba.njit(_nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
inlined = numba.njit(_nrt=False, error_model="numpy", no_cpython_wrapper=True, forceinline=True)


def compiled(function: Any, **options: Any) -> Any:
    """A serial kernel, compiled on first use and kept on disk. Safe in forked loader workers."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    options |= {"nogil": True, "error_model": "numpy"}
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writable
        return numba.njit(function, cache=True, **options)
    usual = numba.config.CACHE_DIR
    try:
        numba.config.CACHE_DIR = str(private_folder())  # a kernel reads it once, as it is made
        return numba.njit(function, cache=True, **options)
    except (OSError, RuntimeError) as error:
        warn_uncached(str(error) if isinstance(error, OSError) else "numba can write to no folder")
        return numba.njit(function, **options)
    finally:
        numba.config.CACHE_DIR = usual


def threads_for(entries: int) -> int:
    """How many threads share a pass over this many entries. OpenMP does not survive a fork."""
    return 1 if _forked else max(1, min(torch.get_num_threads(), entries // _GRAIN))


def threaded(function: Callable[..., None]) -> Callable[..., None]:
    """Turn `function(thread, threads, *args)` into `run(threads, *args)`: one call per thread."""
    share = compiled(function)
    fan_out = FunctionType(_fan_out.__code__, {**globals(), "_share": share})
    fan_out.__qualname__ = f"{function.__name__}_threaded"
    parallel = compiled(fan_out, parallel=True)

    def run(threads: int, *args: Any) -> None:
        if threads == 1:
            share(0, 1, *args)
            return
        with _launching:
            torch_threads = torch.get_num_threads()
            if threads >= numba.config.NUMBA_NUM_THREADS:
                parallel(threads, args)
            else:
                numba_threads = numba.get_num_threads()
                numba.set_num_threads(threads)
                try:
                    parallel(threads, args)
                finally:
                    numba.set_num_threads(numba_threads)
            if torch.get_num_threads() != torch_threads:  # they share one OpenMP runtime
                torch.set_num_threads(torch_threads)

    _Notice.kernels.add(share)
    return run


_share: Any = None  # each copy of `_fan_out` finds its own kernel under this name


def _fan_out(threads: int, args: tuple[Any, ...]) -> None:
    shared = _address(args)  # a parallel loop cannot capture nested tuples, but it can a pointer
    for thread in prange(threads):
        _share(numba.intp(thread), threads, *_fetch(shared))


@intrinsic
def _address(typer: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, args[0])
        return builder.bitcast(slot, context.get_value_type(signature.return_type))

    return numba.types.CPointer(value)(value), emit


@intrinsic
def _fetch(typer: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slot = builder.bitcast(args[0], context.get_value_type(pointer.dtype).as_pointer())
        return _uncounted(context, builder, pointer.dtype, builder.load(slot))

    return pointer.dtype(pointer), emit


def _uncounted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """`value` with its arrays borrowed, so that threads do not fight over reference counts."""
    if isinstance(kind, numba.types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    if isinstance(kind, numba.types.BaseTuple):
        parts = zip(kind, cgutils.unpack_tuple(builder, value))
        return context.make_tuple(builder, kind, [_uncounted(context, builder, *p) for p in parts])
    return value


class _Notice(event.Listener):
    """Explains the pause when the layer kernels are not yet in the cache."""

    kernels: set[Any] = set()  # noqa: RUF012

    def on_start(self, compilation: event.Event) -> None:
        if compilation.data["dispatcher"] in self.kernels:
            self.kernels.clear()
            logging.getLogger("immpnn").warning("immpnn: compiling CPU kernels, once per install.")

    def on_end(self, compilation: event.Event) -> None:
        pass


def _note_fork() -> None:
    global _forked
    _forked = True


event.register("numba:compile", _Notice())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)

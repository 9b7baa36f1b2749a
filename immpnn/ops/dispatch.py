"""The one place that chooses between an op's definition and a kernel."""

import os
import threading
from collections.abc import Callable, Iterable
from functools import cache, partial, wraps
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor, nn

from immpnn.graph import Graph, transformed
from immpnn.ops.sparse import Sparse
from immpnn.registry import check_choice

P = ParamSpec("P")
R = TypeVar("R")

# The packages of stand-ins that each backend tries in turn, on each type of device or on any other.
# Triton's interpreter runs its kernels on CPU tensors.
_PACKAGES: dict[str, dict[str, tuple[str, ...]]] = {
    "auto": {"cpu": ("cpu", "stock"), "": ("stock",)},
    "reference": {"": ("stock",)},
    "triton": {
        "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda": ("triton", "stock"),
        "": ("stock",),
    },
    "definition": {"": ()},
}
_SCALARS = frozenset([type(None), bool, int, float])


class _Choice(threading.local):
    name = "auto"

    def __get__(self, instance: object, owner: type) -> str:
        return self.name


_CHOICE = _Choice()


class backend:
    """Choose how this thread runs ops, from now on or, in a `with` statement, until its end.

    - `"auto"`, with which each thread starts: numba's kernels on the CPU, elsewhere `"reference"`.
    - `"reference"`: torch's own ops alone, arranged to take few launches.
    - `"triton"`: Triton's kernels on CUDA. They have yet to pass on a real GPU.
    - `"definition"`: each op exactly as it is defined, which all the others are tested against.

    >>> with backend("reference"):
    ...     backend.current
    'reference'
    """

    current = _CHOICE

    def __init__(self, name: str) -> None:
        self._previous = _CHOICE.name
        _CHOICE.name = check_choice("backend", name, _PACKAGES)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _CHOICE.name = self._previous


def op(define: Callable[P, R]) -> Callable[P, R]:
    """Let the function of the same name in a package of kernels stand in for `define`.

    The stand-in sees only plain tensors on its device. It returns `NotImplemented` for shapes and
    dtypes that it does not cover, so the definition also raises every error.
    """

    @wraps(define)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        packages = _PACKAGES[_CHOICE.name] if not transformed() else None
        device = packages and not torch.jit.is_tracing() and _device((*args, *kwargs.values()))
        if packages and device and (device == "meta" or not torch.is_autocast_enabled(device)):
            for stand_in in _stand_ins(packages.get(device, packages[""]), define.__name__):
                result = stand_in(*args, **kwargs)
                if result is not NotImplemented:
                    return result
        return define(*args, **kwargs)

    return call


@cache
def _stand_ins(packages: tuple[str, ...], name: str) -> list[Callable[..., Any]]:
    """numba and Triton load on first use."""
    found, shared = [], import_module("immpnn.ops.fused")
    for own in (import_module(f"immpnn.ops.{package}") for package in packages):
        if name in own.__all__:
            found.append(getattr(own, name))
        elif name in shared.__all__ and "KERNELS" in own.__all__:
            found.append(partial(getattr(shared, name), own.KERNELS))
    return found


def _device(values: Iterable[Any]) -> str | None:
    """The type of device that all tensors among `values` are on, if they are ordinary ones."""
    found = None
    for value in values:
        if type(value) in _SCALARS:
            continue
        if isinstance(value, Sparse):
            if value.requires_grad:
                return None
            value = value.target if value.source is None else value.source
        elif isinstance(value, Graph):
            value = value.edge_index
        elif isinstance(value, tuple) and value:
            value = value[0]
        if type(value) in (Tensor, nn.Parameter):
            device = "cpu" if value.is_cpu else value.device.type
            if found not in (None, device):
                return None
            found = device
        elif isinstance(value, Tensor):
            return None
    return found

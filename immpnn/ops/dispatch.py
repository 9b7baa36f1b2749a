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

# Triton's interpreter runs its kernels on CPU tensors.
_TRITON = "triton", "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
_SCALARS = frozenset([type(None), bool, int, float])


class _Choice(threading.local):
    name = "auto"

    def __get__(self, instance: object, owner: type) -> str:
        return self.name


_CHOICE = _Choice()


class backend:
    """Choose how this thread runs ops, from now on or, in a `with` statement, until its end.

    `"auto"` uses numba's kernels on the CPU, and the definitions on other devices. `"reference"`
    always runs the definitions. `"triton"` uses Triton's kernels on CUDA; they are not the default
    there because they have yet to pass on a real GPU. Each thread starts with `"auto"`.

    >>> with backend("reference"):
    ...     backend.current
    'reference'
    """

    current = _CHOICE

    def __init__(self, name: str) -> None:
        self._previous = _CHOICE.name
        _CHOICE.name = check_choice("backend", name, ("auto", "reference", "triton"))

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
        if not transformed() and _CHOICE.name != "reference" and not torch.jit.is_tracing():
            package, device = ("cpu", "cpu") if _CHOICE.name == "auto" else _TRITON
            if _plain((*args, *kwargs.values()), device) and not torch.is_autocast_enabled(device):
                result = _stand_in(package, define.__name__)(*args, **kwargs)
                if result is not NotImplemented:
                    return result
        return define(*args, **kwargs)

    return call


@cache
def _stand_in(package: str, name: str) -> Callable[..., Any]:
    """numba and Triton load on first use."""
    own, shared = (import_module(f"immpnn.ops.{each}") for each in (package, "fused"))
    if name in own.__all__:
        return getattr(own, name)
    if name in shared.__all__:
        return partial(getattr(shared, name), own.KERNELS)
    return lambda *args, **kwargs: NotImplemented


def _plain(values: Iterable[object], device: str) -> bool:
    """Whether all tensors among `values` are ordinary ones on this kind of device."""
    for value in values:
        if type(value) in _SCALARS:
            continue
        if isinstance(value, Sparse):
            if value.requires_grad:
                return False
            value = value.target if value.source is None else value.source
        elif isinstance(value, Graph):
            value = value.edge_index
        if type(value) in (Tensor, nn.Parameter):
            if not (value.is_cpu if device == "cpu" else value.is_cuda):  # type: ignore[attr-defined]
                return False
        elif isinstance(value, list | tuple):
            if not _plain(value, device):
                return False
        elif isinstance(value, Tensor):
            return False
    return True

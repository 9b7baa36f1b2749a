"""Values derived from a frozen object: computed on demand, once, and kept on that object."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.autograd import forward_ad
from torch.func import debug_unwrap

Derive = TypeVar("Derive", bound=Callable[..., Any])


def transformed() -> bool:
    """Whether tensors are now stand-ins: under `torch.compile`, `torch.func` or forward AD."""
    return (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def memoised(derive: Derive) -> Derive:
    """Keep `derive(owner, *args)` on `owner`, so that it serves all layers and dies with it.

    `owner.weights` lists the tensors that can make such a value stale. Editing one in place
    forgets all values, and while one takes a gradient each use derives its own.
    """

    @wraps(derive)
    def lookup(owner: Any, *args: Any, **options: Any) -> Any:
        if transformed() or (edits := count_edits(owner)) is None:
            return derive(owner, *args, **options)
        then, memo = vars(owner).get("_memo", (None, None))
        if then != edits:
            vars(owner)["_memo"] = edits, (memo := {})
        key = (derive, *args, *options.items())
        if key not in memo:
            with lasting():
                memo[key] = derive(owner, *args, **options)
        return memo[key]

    return cast(Derive, lookup)


def count_edits(owner: Any) -> int | None:
    """How often `owner.weights` were edited in place, or `None` if nothing derived can be kept."""
    edits = 0
    for weight in owner.weights:
        if weight is not None:
            if weight.is_inference() or (weight.requires_grad and torch.is_grad_enabled()):
                return None
            edits += weight._version
    return edits


def lasting() -> AbstractContextManager[None]:
    """Leave inference mode, whose tensors can neither serve a training step nor show edits."""
    return _outside_inference() if torch.is_inference_mode_enabled() else nullcontext()


@contextmanager
def _outside_inference() -> Iterator[None]:
    grad = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(grad):
        yield


@contextmanager
def concrete(*values: Any) -> Iterator[tuple[Any, ...]]:
    """Step outside `torch.func`, with the real tensors behind `values`, which may be graphs.

    Choosing clusters is not differentiable, and libraries that do it need the numbers.
    """
    if not torch._C._are_functorch_transforms_active():
        yield values
        return
    with temporarily_clear_interpreter_stack():
        yield tuple(
            debug_unwrap(value) if torch.is_tensor(value) else value and value._map(debug_unwrap)
            for value in values
        )

"""Running someone else's model, whatever its signature, and handing it back untouched."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from inspect import signature
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from immpnn.engine import Interleaved
from immpnn.engine.averaged import Averaged
from immpnn.graph import Graph
from immpnn.graph.adjacency import structure_of
from immpnn.registry import unknown

Model: TypeAlias = Callable[..., Any]
Part: TypeAlias = nn.Module | str


class _Function(nn.Module):
    """A plain function, as a module without parts."""

    def __init__(self, function: Model) -> None:
        super().__init__()
        self.forward = function


@contextmanager
def borrowed(model: Model, graph: Graph) -> Iterator[nn.Module]:
    """`model` in `eval()`, uncompiled, with frozen weights, and seeded if it draws numbers.

    Whatever is set on it or its parts is undone at the end: modes, buffers, caches, submodules.
    """
    if not callable(model):
        raise TypeError(f"Expected a model or a function as 'model', got {type(model).__name__}.")
    module = model if isinstance(model, nn.Module) else _Function(model)
    module = getattr(module, "_orig_mod", module)  # what torch.compile wrapped
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise ValueError("Expected a model with weights, got lazy ones. Call it once first.")
    states = [(part, part.training, dict(vars(part))) for part in module.modules()]
    learnt = [weight for weight in module.parameters() if weight.requires_grad]
    gpus = [graph.device] if graph.device.type == "cuda" else []
    with torch.inference_mode(False), torch.random.fork_rng(gpus):
        try:
            torch.default_generator.manual_seed(0)
            for part, _, _ in states:
                if isinstance(part, Averaged):
                    part._compiled = None
                if isinstance(part, Interleaved):
                    # A checkpoint would run the layers again in each of many backward passes.
                    part.checkpoint = False
                if not isinstance(part, torch.jit.ScriptModule):
                    part._modules = dict(part._modules)
                    part._buffers = {
                        k: v if v is None else v.clone() for k, v in part._buffers.items()
                    }
            for weight in learnt:  # autograd then keeps less
                weight.requires_grad_(False)
            yield module.eval()
        finally:
            for weight in learnt:
                weight.requires_grad_(True)
            for part, training, state in states:
                vars(part).clear()
                vars(part).update(state)
                part.training = training


def engines_of(module: nn.Module) -> list[Interleaved]:
    return [part for part in module.modules() if isinstance(part, Interleaved)]


def redraw(module: nn.Module) -> None:
    """Move a `borrowed` model on to the next hierarchies that `eval()` has not used."""
    for engine in engines_of(module):
        engine.sampler.seed += engine.sampler.count


def part_of(module: nn.Module, part: Part) -> nn.Module:
    """A submodule, given as itself or by its dotted name."""
    if isinstance(part, nn.Module):
        return part
    named = dict(module.named_modules(remove_duplicate=False))
    if part not in named:
        raise ValueError(unknown("submodule", part, [n for n in named if n and n.count(".") < 2]))
    return named[part]


def features_of(data: Any) -> Tensor:
    x = getattr(data, "x", None)
    if not isinstance(x, Tensor):
        raise ValueError(
            f"Expected a Data with node features 'x', got {type(x).__name__}. "
            "Without any, use torch.ones(N, 1)."
        )
    return x


def call(module: nn.Module, data: Any, x: Tensor) -> Any:
    """The output for a copy of `data` that has the features `x`.

    A model with one required argument gets the `Data`, unless it calls that `x` or `input`. Any
    other gets `x`, the edges, and then whichever of its arguments the `Data` has, by name.
    """
    data = copy(data).apply(lambda v: v.detach().clone() if isinstance(v, Tensor) else v)
    data.x = x.clone()
    if isinstance(module, torch.jit.ScriptModule):  # it has no signature to read
        return module(data.x, structure_of(data)[0])
    first, *rest = signature(module.forward).parameters.values()
    required = [p.name for p in rest if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    takes_edges = bool(required) or first.kind is first.VAR_POSITIONAL
    if isinstance(module, Averaged) or not (takes_edges or first.name in ("x", "input")):
        return module(data)
    edges = structure_of(data)[0]
    known = {**data.to_dict(), "edge_index": edges}
    if "batch" in required:
        known.setdefault("batch", x.new_zeros(len(x), dtype=torch.long))
    by_name = {p.name: known[p.name] for p in rest[takes_edges:] if p.name in known}
    return module(data.x, edges, **by_name) if takes_edges else module(data.x, **by_name)


def check_rows(name: str, value: Any, rows: int) -> Tensor:
    """The node features that a model or a part returned, alone or first in a tuple."""
    value = value[0] if isinstance(value, tuple | list) and value else value
    if not (isinstance(value, Tensor) and value.is_floating_point() and value.shape[:1] == (rows,)):
        found = f"{value.dtype} {list(value.shape)}" if torch.is_tensor(value) else repr(value)[:80]
        raise ValueError(
            f"Expected the {name} to give real numbers, with a row for each of {rows} nodes, got "
            f"{found}. Pass {name}= with the name of a submodule that returns node features."
        )
    return value

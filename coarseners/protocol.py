"""What a coarsener is, and the registry of them."""

from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from inspect import isclass
from typing import Any, Protocol, cast

import torch
from torch import Tensor, nn

from immpnn.graph import Graph
from immpnn.registry import Registry, Spec, check_count


class Coarsener(Protocol):
    """Chooses which nodes merge. A plain function qualifies.

    It gets one graph at a time, symmetric, loop-free and coalesced, and a CPU generator of its
    own. It returns `[N]` integers; nodes with equal integers merge. The library checks and
    renumbers them, and builds the coarse graph.

    One that is an `nn.Module` is trained with the model. Its constructor may take `channels`, and
    its `forward` a third argument `x`: the width and the features of the scale at hand.

    A coarsener may also have these attributes:

    - `batched(graph, seeds)`: the same clusters for a whole batch at once, where `seeds[g]` is
      the seed of graph g's generator. A module's takes `x` too.
    - `gate(x, hierarchy, scale)`, on a module: `[N, 1]` factors for the features that are pooled
      to the next scale. Clusters have no gradient, so this is how its parameters get one.
    - `reads_weights = True`: negative and non-finite weights are refused before it is called.
    - `reads_pos = True`: a graph without positions is refused.
    - `any_order = True`: node numbers mean nothing to it. Where the hierarchy follows the
      structure, it gets the nodes in an order that does too, and isolated ones in a separate call.
    - `pool_size = K`: it is slow, so training draws from K remembered hierarchies per graph.
    - `again()`: the coarsener that takes its place each time it has been used.
    - `waives = {law: reason}`: the laws of `immpnn.testing` that it does not keep.
    """

    def __call__(self, graph: Graph, generator: torch.Generator, /) -> Tensor: ...


class Seeded:
    """A base for coarseners that are a function of a seed, and so only write the batched form.

    Their clusters follow from `generator.initial_seed()`, the same on every device.
    """

    def batched(self, graph: Graph, seeds: Tensor) -> Tensor:
        raise NotImplementedError

    def __call__(self, graph: Graph, generator: torch.Generator) -> Tensor:
        return self.batched(graph, self.seeds(graph, generator))

    @staticmethod
    def seeds(graph: Graph, generator: torch.Generator) -> Tensor:
        return torch.full([graph.num_graphs], generator.initial_seed() % 2**63, device="cpu")


def _build(plugin: Callable[..., Any], options: dict[str, Any]) -> Coarsener:
    """A class takes its options when it is built, a function after the graph and the generator."""
    if isclass(plugin):
        return cast(Coarsener, plugin(**options))
    if isinstance(plugin, nn.Module) and options:
        raise ValueError(f"Expected no options for a ready coarsener, got {options}.")
    return update_wrapper(partial(plugin, **options), plugin) if options else plugin


COARSENERS = Registry(
    "coarsener", lambda plugin: 0 if isclass(plugin) else 2, _build, {"channels": 1}
)
register_coarsener = COARSENERS.register


def without_passes(spec: Spec) -> tuple[Spec, int]:
    """The coarsener, and how often it runs per scale. An option `passes` of its own comes first."""
    if not isinstance(spec, Mapping) or "passes" not in spec:
        return spec, 1
    if "passes" in COARSENERS.options(COARSENERS.resolve(spec)[0]):
        return spec, 1
    rest = dict(spec)
    return rest, check_count("passes", rest.pop("passes"), 1, 64)

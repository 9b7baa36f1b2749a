"""Modules that hold the weights of several scales, and when a kernel may stand in for a module."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from immpnn.graph import Graph
from immpnn.ops import Sizes


@dataclass(frozen=True)
class Stack:
    """Whose rows a module gets: the nodes, or the edges, of `scales` scales laid end to end.

    Unless they are `shared`, the module's parameters are those of each scale, stacked along axis 0.
    """

    scales: int = 1
    shared: bool = False
    per_edge: bool = False

    @property
    def copies(self) -> int:
        return 1 if self.shared else self.scales

    def sizes(self, graph: Graph | None, runs: int) -> Sizes:
        """The rows of `graph` in so many runs. The last run takes any further scales."""
        if runs == 1:
            return None
        if graph is None:
            raise TypeError("Expected the graph, to tell each scale's rows: call module(x, graph).")
        sizes = graph.edge_sizes if self.per_edge else graph.node_sizes
        if len(sizes) == runs:
            return sizes
        return (*sizes[: runs - 1], sum(sizes[runs - 1 :]), *[0] * runs)[:runs]


ALONE = Stack()


class Stacked(nn.Module):
    """A module whose `forward` takes the graph last, to tell whose rows it has."""

    stack = ALONE


def call(module: Any, x: Tensor, graph: Graph | int | None) -> Tensor:
    """`module(x)`, with the graph if it takes one."""
    return module(x, graph) if isinstance(module, Stacked) and graph is not None else module(x)


class Chain(nn.Sequential, Stacked):
    """`nn.Sequential` that passes the graph on."""

    def forward(self, input: Tensor, graph: Graph | None = None) -> Tensor:
        for module in self:
            input = call(module, input, graph)
        return input


def unobserved(module: Any, *kinds: type) -> bool:
    """Whether `module` is exactly one of `kinds`, so that nobody could tell if it is not called.

    A hook could, and so could a subclass, which is what a parametrisation makes of a module.
    """
    return type(module) in kinds and not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
        or "forward" in module.__dict__
    )


def with_idle(x: Tensor, module: nn.Module) -> Tensor:
    """`x`, with a zero gradient for the parameters of a `module` that does not affect it.

    The paper's network has a few, and `DistributedDataParallel` waits for every gradient.
    """
    idle = [p for p in module.parameters() if p.requires_grad and torch.is_grad_enabled()]
    return x + torch.cat([p.flatten()[:0] for p in idle]).sum() if idle else x


def refuse_export(what: str) -> None:
    """For a layer whose sizes follow from the values of its inputs."""
    if torch.compiler.is_exporting():
        raise RuntimeError(
            f"torch.export does not support {what}, whose sizes depend on the graph's content. "
            "Choose another backbone."
        )


def reset_parts(module: nn.Module) -> None:
    """Call `reset_parameters` on each child of `module`, or where one has none on its children."""
    for child in module.children():
        reset: Any = getattr(child, "reset_parameters", None)
        reset() if reset else reset_parts(child)

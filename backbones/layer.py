"""The adapter that turns any single layer into a backbone."""

from collections.abc import Callable
from inspect import Parameter, signature

from torch import Tensor, nn

from immpnn.backbones.block import Block
from immpnn.backbones.masks import masked
from immpnn.backbones.norm import BatchNorm
from immpnn.backbones.protocol import State
from immpnn.backbones.stock import is_stock, try_out
from immpnn.graph import Graph

_SUPPLIED: dict[str, Callable[[State, Graph], object]] = {
    "graph": lambda state, graph: graph,
    "edge_index": lambda state, graph: graph.edge_index,
    "edge_weight": lambda state, graph: (
        None if (weight := graph.message_weight) is None else weight.to(state.x.dtype)
    ),
    "edge_attr": lambda state, graph: state.edge_attr,
    "batch": lambda state, graph: graph.graph_index,
    "x0": lambda state, graph: state.x0,
    "x_0": lambda state, graph: state.x0,
}


class Lifted(nn.Module):
    """A layer followed by the usual tail.

    The layer's first argument is the features, or the whole `State` if it is called `state`. The
    others are passed by name: `graph`, `edge_index`, `edge_weight`, `edge_attr`, `batch`, `x0`.
    """

    def __init__(self, layer: nn.Module, channels: int, block: Block) -> None:
        super().__init__()
        if not isinstance(layer, nn.Module):
            raise TypeError(f"Expected a backbone to build an nn.Module, got {layer!r}.")
        self.name = type(layer).__name__
        for module in layer.modules():
            _adapt(module)
        first, *rest = signature(layer.forward).parameters.values()
        missing = [p.name for p in rest if _is_required(p) and p.name not in _SUPPLIED]
        if missing:
            raise ValueError(
                f"{self.name} cannot be a backbone: it needs {missing[0]!r}, which coarse graphs "
                f"do not have. Expected arguments among: {', '.join(_SUPPLIED)}."
            )
        self.layer, self.tail = layer, block.tail(channels)
        self.takes_state = first.name == "state"
        self.arguments = [p.name for p in rest if p.name in _SUPPLIED]
        self.waives = getattr(layer, "waives", {})

        if is_stock(layer) and any(p.kind is p.VAR_KEYWORD for p in rest):  # it wraps another
            self.arguments += ["edge_attr"] * ("edge_attr" not in self.arguments)
        takes_edges = self.takes_state or "edge_attr" in self.arguments
        if is_stock(layer):
            self.edge_features = try_out(self, layer, channels, takes_edges)
        elif any(p.name == "edge_attr" and _is_required(p) for p in rest):
            self.edge_features = getattr(layer, "edge_features", "required")
        else:
            self.edge_features = getattr(
                layer, "edge_features", "optional" if takes_edges else "ignored"
            )

    def forward(self, state: State, graph: Graph) -> State:
        if graph.edge_mask is None:
            return self._run(state, graph)
        with masked(self.layer, graph) as rest:
            return self._run(state, rest)

    def _run(self, state: State, graph: Graph) -> State:
        arguments = {name: _SUPPLIED[name](state, graph) for name in self.arguments}
        x = self.tail.before(state.x, graph)
        if state.edge_attr is None:
            arguments.pop("edge_attr", None)
        out = self.layer(state.with_x(x) if self.takes_state else x, **arguments)
        update, edge_attr = out[:2] if isinstance(out, State) else (out, state.edge_attr)
        if not isinstance(update, Tensor) or update.shape != state.x.shape:
            found = list(update.shape) if isinstance(update, Tensor) else type(update).__name__
            raise ValueError(
                f"{self.name} must keep the shape of its input: expected {list(state.x.shape)}, "
                f"got {found}. Build it with as many output channels as input channels."
            )
        return State(self.tail(update, state.x, graph), edge_attr, state.x0)


def _is_required(p: Parameter) -> bool:
    return p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)


def _adapt(module: nn.Module) -> None:
    """Make one part of a layer fit for graphs that change on every call and may have one node."""
    if getattr(module, "cached", False) is True:
        raise ValueError(
            f"Expected a layer that reads the graph on every call, got {type(module).__name__} "
            "with cached=True, which would keep the first hierarchy for ever. Pass cached=False."
        )
    if type(module) is nn.BatchNorm1d and module.affine and module.track_running_stats:
        module.__class__ = BatchNorm


def lift(
    layer: Callable[[int], nn.Module], named_after: object
) -> Callable[[int, int, Block], list[Lifted]]:
    """The factory that builds `layer(channels)` anew for each depth, with the usual tail."""

    def factory(channels: int, num_layers: int, block: Block) -> list[Lifted]:
        return [Lifted(layer(channels), channels, block) for _ in range(num_layers)]

    for name in "__module__", "__qualname__", "__doc__":  # what the registry knows it by
        setattr(factory, name, getattr(named_after, name, getattr(factory, name)))
    return factory


def from_pyg(layer: Callable[[int], nn.Module]) -> Callable[[int, int, Block], list[Lifted]]:
    """A backbone from a PyG convolution, followed by the usual tail.

    `layer(channels)` builds one, with that many input and output channels. Edge features, if it
    takes any, have that width too. One that cannot work is refused when the model is built.

    >>> from torch_geometric.nn import GATv2Conv
    >>> backbone = from_pyg(lambda c: GATv2Conv(c, c))
    """
    if isinstance(layer, nn.Module) or not callable(layer):
        raise TypeError(
            f"Expected a function that builds a layer, got {type(layer).__name__}. Each layer "
            "and scale needs its own: write from_pyg(lambda c: Conv(c, c))."
        )
    return lift(layer, named_after=layer)

"""One scale of a hierarchy: a graph, or a batch of graphs, without features."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor

from immpnn.graph import checks
from immpnn.graph.adjacency import to_edge_list
from immpnn.graph.memo import lasting, memoised, transformed
from immpnn.registry import check_count


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A frozen graph. It keeps checked copies of the tensors that it is given.

    Edges stay as they come: directed, looped or repeated. Messages go from `edge_index[0]` to
    `edge_index[1]`.

    Args:
        edge_index: `[2, E]` integers, or a sparse `adj_t` in any form that PyG takes.
        num_nodes: N, isolated nodes included.
        batch: `[N]`, the graph of each node, or `None` for a single graph.
        edge_weight: `[E]`, or `None` for an unweighted graph.
        pos: `[N, D]`, the position of each node, or `None`.

    >>> graph = Graph(torch.tensor([[0, 1], [1, 0]]), num_nodes=3)
    >>> graph, graph.degree
    (Graph(num_nodes=3, num_edges=2), tensor([1, 1, 0]))
    """

    edge_index: Tensor
    num_nodes: int
    batch: Tensor | None = None
    edge_weight: Tensor | None = None
    pos: Tensor | None = None
    num_graphs: int = field(default=1, init=False)
    edge_mask: Tensor | None = field(default=None, init=False)  # an explainer's, on each message
    _node_count: Tensor | None = field(default=None, init=False)
    _edge_count: Tensor | None = field(default=None, init=False)
    _names: Tensor | None = field(default=None, init=False)
    _between: Tensor | None = field(default=None, init=False)  # the edges that are no loops, if any
    _simple: bool = field(default=False, init=False)  # known to be its own `ops.undirected`

    def __post_init__(self) -> None:
        own, n = vars(self), self.num_nodes
        if not isinstance(n, torch.SymInt):
            own["num_nodes"] = n = check_count("num_nodes", n, 0, checks.MAX_NODES)
        with lasting():
            edge_index, weight = to_edge_list(self.edge_index, n, self.edge_weight)
            own["edge_index"] = edge_index = checks.check_edge_index(edge_index, n)
            own["_between"] = without_loops(edge_index)
            if self.batch is not None:
                own["batch"], own["num_graphs"] = checks.check_batch(self.batch, edge_index, n)
            if weight is not None:
                own["edge_weight"] = checks.check_edge_weight(weight, edge_index)
            if self.pos is not None:
                own["pos"] = checks.check_pos(self.pos, n, self.device)

    @property
    def num_edges(self) -> int:
        """E. An undirected edge counts once in each direction."""
        return self.edge_index.size(1)

    @property
    def device(self) -> torch.device:
        return self.edge_index.device

    @property
    def parts(self) -> tuple["Graph", ...]:
        """The scales that this graph holds. Only a `Pack` has several."""
        return (self,)

    @property
    def node_sizes(self) -> tuple[int, ...]:
        """The number of nodes in each of them."""
        return (self.num_nodes,)

    @property
    def edge_sizes(self) -> tuple[int, ...]:
        """The same for edges."""
        return (self.num_edges,)

    @property
    def node_count(self) -> Tensor:
        """`[N]`: how many of the input's nodes each node stands for."""
        merged = self._node_count
        return self.edge_index.new_ones(self.num_nodes) if merged is None else merged

    @property
    def edge_count(self) -> Tensor:
        """`[E]`: how many of the input's edges each edge stands for."""
        merged = self._edge_count
        return self.edge_index.new_ones(self.num_edges) if merged is None else merged

    @property
    def strength(self) -> Tensor:
        """`[E]` float64: how strongly each edge binds. Its weight, or else its `edge_count`."""
        return (self.edge_count if self.edge_weight is None else self.edge_weight.detach()).double()

    @property
    def weights(self) -> tuple[Tensor | None, Tensor | None]:
        return self.edge_weight, self.edge_mask

    @property
    def message_weight(self) -> Tensor | None:
        """`[E]`: the factor of each edge's message, which is its weight times its mask."""
        weight, mask = self.weights
        return weight if mask is None else mask if weight is None else weight * mask

    @property
    @memoised
    def degree(self) -> Tensor:
        """`[N]`: the number of edges that arrive at each node."""
        target = self.edge_index[1]
        return target.new_zeros(self.num_nodes).index_add_(0, target, torch.ones_like(target))

    @property
    @memoised
    def graph_index(self) -> Tensor:
        """`[N]`: `batch`, or zeros for a single graph."""
        return self.edge_index.new_zeros(self.num_nodes) if self.batch is None else self.batch

    @property
    @memoised
    def local_index(self) -> Tensor:
        """`[N]`: the number that each node would have if its graph were alone."""
        nodes = torch.arange(self.num_nodes, device=self.device)
        if self.batch is None or self.num_graphs <= 1:
            return nodes
        graphs, order = self.batch.sort(stable=True)
        return nodes.scatter(0, order, nodes - torch.searchsorted(graphs, graphs))

    @property
    def names(self) -> Tensor:
        """`[N]` integers that tell a graph's nodes apart, for a coarsener's random choices.

        They are `local_index`, unless the hierarchy is to follow the structure.
        """
        return self.local_index if self._names is None else self._names

    def to(self, device: torch.device | str) -> Self:
        """The same graph on `device`."""
        return self._map(lambda tensor: tensor.to(device))

    def equals(
        self,
        edge_index: Tensor,
        num_nodes: int,
        batch: Tensor | None,
        edge_weight: Tensor | None,
        pos: Tensor | None = None,
    ) -> bool:
        """Whether these arguments would give this graph again, with no gradient to pass on."""
        given = edge_index, batch, edge_weight, pos
        own = self.edge_index, self.batch, self.edge_weight, self.pos
        return num_nodes == self.num_nodes and all(map(_same, given, own))

    def _map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return self._replace(**{k: change(v) for k, v in vars(self).items() if torch.is_tensor(v)})

    def _replace(self, **changes: Any) -> Self:
        """A graph with other fields, unchecked and uncopied: for values that the library made."""
        graph = object.__new__(type(self))
        vars(graph).update(self.__getstate__(), **changes)
        return graph

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_memo"}

    def __repr__(self) -> str:
        batched = "" if self.batch is None else f", num_graphs={self.num_graphs}"
        weighted = "" if self.edge_weight is None else ", weighted"
        return f"Graph(num_nodes={self.num_nodes}, num_edges={self.num_edges}{batched}{weighted})"


def without_loops(edge_index: Tensor) -> Tensor | None:
    """The numbers of the edges between two different nodes, or `None` if all are such."""
    between = edge_index[0] != edge_index[1]
    if not torch.compiler.is_exporting() and between.all():
        return None
    return between.nonzero().view(-1)


def _same(given: object, own: Tensor | None) -> bool:
    if own is None or not isinstance(given, Tensor):
        return given is own
    return (
        (given.dtype, given.device, given.layout) == (own.dtype, own.device, own.layout)
        and not (
            own.is_floating_point() and (given.requires_grad or own.requires_grad or transformed())
        )
        and torch.equal(given, own)
    )

"""The poolings without parameters."""

from dataclasses import replace

from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones.stack import unobserved
from immpnn.graph import Graph, memoised
from immpnn.hierarchy import Hierarchy
from immpnn.poolings.protocol import register_pooling


@register_pooling("mean")
class Mean(nn.Module):
    """A cluster takes the mean of its members, and they copy it. These are the paper's."""

    def forward(self, x: Tensor, hierarchy: Hierarchy, scale: int) -> Tensor:
        return hierarchy.pool(x, scale)


@register_pooling("max")
class Max(nn.Module):
    """A cluster takes the highest value of its members in each channel."""

    def forward(self, x: Tensor, hierarchy: Hierarchy, scale: int) -> Tensor:
        return hierarchy.pool(x, scale, "max")


@register_pooling("smooth")
class Smooth(Mean):
    """The mean. Unpooling copies, and then averages each node with its neighbours."""

    def unpool(self, x: Tensor, hierarchy: Hierarchy, scale: int) -> Tensor:
        return _smoothed(hierarchy).unpool(x, scale)


@memoised
def _smoothed(hierarchy: Hierarchy) -> Hierarchy:
    """Copying and averaging are one matrix, which reads each neighbour's parent."""

    def matrix(graph: Graph, cluster: Tensor, copy: ops.Sparse) -> ops.Sparse:
        unweighted = graph._replace(edge_weight=None, edge_mask=None)
        source, target = ops.looped_adjacency(unweighted).indices
        return ops.Sparse(cluster.take(source), target, copy.shape, mean=True, reused=True)

    unpools = map(matrix, hierarchy.graphs, hierarchy.clusters, hierarchy.unpools)
    return replace(hierarchy, unpools=tuple(unpools))


def bind(pooling: nn.Module, hierarchy: Hierarchy) -> Hierarchy:
    """The hierarchy whose `pool` and `unpool` are those of `pooling`.

    Where matrices can stand for it, it need not be called, and kernels fuse them with other work.
    """
    if unobserved(pooling, Mean):
        return hierarchy
    if unobserved(pooling, Smooth):
        return _smoothed(hierarchy)
    return replace(hierarchy, pooling=pooling, plain=hierarchy)

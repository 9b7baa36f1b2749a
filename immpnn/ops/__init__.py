"""The operations that backbones, coarseners and the engine are written in.

Each is defined once, in plain torch. On float32 tensors something faster stands in for it behind
the same call: a numba kernel on the CPU, a leaner sequence of torch's ops elsewhere, and on request
a Triton kernel on CUDA; see `backend`.
"""

from immpnn.graph.buffers import empty_cache
from immpnn.ops.attention import attention, weighted_aggregate
from immpnn.ops.contraction import contract, merge_matrix, renumber, undirected
from immpnn.ops.dispatch import backend
from immpnn.ops.edges import edge_aggregate, edge_conv, edge_linear, gated_aggregate, weigh
from immpnn.ops.geometry import centred, edge_geometry, mean_length
from immpnn.ops.hashing import node_keys, refine, scramble, stream, streams
from immpnn.ops.matching import bunch, higher_end, match
from immpnn.ops.mixing import Links, mix
from immpnn.ops.norm import batch_norm, graph_norm, layer_norm
from immpnn.ops.products import (
    REDUCTIONS,
    Sizes,
    aggregate,
    aggregate_max,
    by_runs,
    exact_sum,
    join_rows,
    linear,
    reduce_rows,
    scatter_max,
    scatter_sum,
    tail,
)
from immpnn.ops.sparse import (
    Sparse,
    adjacency,
    diagonal,
    gcn_adjacency,
    incidence,
    looped_adjacency,
    precision,
)

__all__ = [
    "REDUCTIONS",
    "Links",
    "Sizes",
    "Sparse",
    "adjacency",
    "aggregate",
    "aggregate_max",
    "attention",
    "backend",
    "batch_norm",
    "bunch",
    "by_runs",
    "centred",
    "contract",
    "diagonal",
    "edge_aggregate",
    "edge_conv",
    "edge_geometry",
    "edge_linear",
    "empty_cache",
    "exact_sum",
    "gated_aggregate",
    "gcn_adjacency",
    "graph_norm",
    "higher_end",
    "incidence",
    "join_rows",
    "layer_norm",
    "linear",
    "looped_adjacency",
    "match",
    "mean_length",
    "merge_matrix",
    "mix",
    "node_keys",
    "precision",
    "reduce_rows",
    "refine",
    "renumber",
    "scatter_max",
    "scatter_sum",
    "scramble",
    "stream",
    "streams",
    "tail",
    "undirected",
    "weigh",
    "weighted_aggregate",
]

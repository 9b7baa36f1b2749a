"""numba stand-ins for the ops, under the same names, and the `KERNELS` of `immpnn.ops.fused`.

Kernels do not check their indices. A stand-in first checks every shape, and indices reach a kernel
only through a pass that has checked them.
"""

from immpnn.ops.cpu.contraction import (
    contract_edges,
    contract_nodes,
    is_simple,
    locate_edges,
    renumber,
)
from immpnn.ops.cpu.edge_products import edge_conv
from immpnn.ops.cpu.hashing import node_keys, refine, streams
from immpnn.ops.cpu.kernels import KERNELS
from immpnn.ops.cpu.layer_norm import layer_norm
from immpnn.ops.cpu.matching import first_come, higher_end, match
from immpnn.ops.cpu.mixing import mix
from immpnn.ops.cpu.norm import batch_norm, graph_norm
from immpnn.ops.cpu.products import join_rows, linear, tail

__all__ = [
    "KERNELS",
    "batch_norm",
    "contract_edges",
    "contract_nodes",
    "edge_conv",
    "first_come",
    "graph_norm",
    "higher_end",
    "is_simple",
    "join_rows",
    "layer_norm",
    "linear",
    "locate_edges",
    "match",
    "mix",
    "node_keys",
    "refine",
    "renumber",
    "streams",
    "tail",
]

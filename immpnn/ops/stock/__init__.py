"""Stand-ins made of torch's own ops, for any device. They are what a GPU runs by default.

On small batches a GPU's time goes into launching kernels. These take fewer launches than autograd
does for the definitions, and store no message per edge.
"""

from immpnn.ops.stock.products import aggregate, mix, stacked_linear

__all__ = ["aggregate", "mix", "stacked_linear"]

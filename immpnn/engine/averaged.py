"""What the engine and the whole model have in common."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from immpnn.backbones.stack import reset_parts
from immpnn.engine.layout import Layout


class Averaged(nn.Module):
    """A module whose output is the mean of `compute` over the hierarchies of a call."""

    _compiled: Callable[..., Tensor] | None = None

    def compute(self, x: Tensor, edge_attr: Tensor | None, layout: Layout) -> Tensor:
        """The output for encoded features and one hierarchy."""
        raise NotImplementedError

    def average(self, x: Tensor, edge_attr: Tensor | None, layouts: Sequence[Layout]) -> Tensor:
        compute = self._compiled or type(self).compute
        if len(layouts) == 1:
            return compute(self, x, edge_attr, layouts[0])
        # A CUDA graph writes each output over the last one, so each is copied at once.
        return torch.stack([compute(self, x, edge_attr, each).clone() for each in layouts]).mean(0)

    def reset_parameters(self) -> None:
        """Draw all parameters afresh, and forget all running statistics."""
        reset_parts(self)

    def compile(self, **options: Any) -> None:
        """`torch.compile` all that follows the drawing of a hierarchy, as one graph for them all.

        The defaults are `fullgraph=True, dynamic=True`.
        """
        options = {"fullgraph": True, "dynamic": True, **options}
        from torch.fx.experimental import _config

        # Otherwise sizes that agree by chance in the first hierarchy are assumed always to agree.
        unrelated_sizes = _config.patch(use_duck_shape=False)  # type: ignore[attr-defined]
        self._compiled = unrelated_sizes(torch.compile(type(self).compute, **options))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_compiled": None}  # as torch does for its own

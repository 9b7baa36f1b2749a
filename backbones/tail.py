"""Everything in a layer but its message passing."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones.linear import Linear, apply
from immpnn.backbones.norm import BatchNorm, GraphNorm
from immpnn.backbones.stack import Stack, Stacked, call, unobserved
from immpnn.graph import Graph


class Tail(nn.Module):
    """`x + Dropout(Act(Norm(update)))`, where `x` is the layer's input. `Block.tail` builds one.

    A backbone computes its update from `before(x, graph)` and returns `tail(update, x, graph)`.
    """

    def __init__(
        self,
        act: Callable[[Tensor], Tensor] | None = None,
        dropout: float = 0.0,
        residual: bool = False,
        norm: nn.Module | None = None,
        pre_norm: nn.Module | None = None,
        root: nn.Linear | None = None,
        mlp: nn.Module | None = None,
        feed_forward: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.pre_norm, self.root, self.norm = pre_norm, root, norm
        self.relu = type(act) is nn.ReLU  # the kernels do this one themselves
        self.act = None if type(act) in (nn.ReLU, nn.Identity) else act
        self.mlp, self.dropout, self.residual = mlp, float(dropout), residual
        self.feed_forward = feed_forward

    def before(self, x: Tensor, graph: Graph | None = None) -> Tensor:
        """What message passing reads: `x`, normalised if the block has `pre_norm`."""
        return x if self.pre_norm is None else call(self.pre_norm, x, graph)

    def forward(
        self, update: Tensor, x: Tensor | None = None, graph: Graph | None = None
    ) -> Tensor:
        norm: Any = self.norm
        if self.root is not None and x is not None:
            update = apply(self.root, x, graph, residual=update)
        if self.act is None and self.mlp is None and unobserved(norm, BatchNorm, GraphNorm):
            return self._close(norm(update, graph, **self._finish(x)), graph)
        for step in norm, self.mlp, self.act:
            update = update if step is None else call(step, update, graph)
        return self._close(ops.tail(update, **self._finish(x)), graph)

    def after(
        self,
        lin: nn.Module,
        source: Tensor,
        x: Tensor | None = None,
        matrix: ops.Sparse | None = None,
        graph: Graph | None = None,
    ) -> Tensor:
        """`self(lin(matrix @ source), x, graph)`, in a single pass where the tail allows it."""
        if self.root is self.norm is self.mlp is self.act is None and unobserved(self, Tail):
            return self._close(apply(lin, source, graph, matrix, **self._finish(x)), graph)
        return self(apply(lin, source, graph, matrix), x, graph)

    def _finish(self, x: Tensor | None) -> dict[str, Any]:
        dropout = self.dropout if self.training else 0.0
        return {"relu": self.relu, "dropout": dropout, "residual": x if self.residual else None}

    def _close(self, x: Tensor, graph: Graph | None) -> Tensor:
        return x if self.feed_forward is None else call(self.feed_forward, x, graph)

    def extra_repr(self) -> str:
        return f"relu={self.relu}, dropout={self.dropout}, residual={self.residual}"


class FeedForward(Stacked):
    """GNN+'s sublayer: `Norm(u + Dropout(Lin(Dropout(Act(Lin u)))))` with `u = Norm(x)`."""

    def __init__(self, channels: int, inner: Tail, norms: list[nn.Module], stack: Stack) -> None:
        super().__init__()
        self.norm_in, self.norm_out = norms
        self.widen, self.inner = Linear(channels, 2 * channels, stack=stack), inner
        self.narrow = Linear(2 * channels, channels, stack=stack)
        self.outer = Tail(dropout=inner.dropout, residual=True)

    def forward(self, x: Tensor, graph: Graph | None = None) -> Tensor:
        u = call(self.norm_in, x, graph)
        hidden = self.inner.after(self.widen, u, graph=graph)
        return call(self.norm_out, self.outer.after(self.narrow, hidden, u, graph=graph), graph)

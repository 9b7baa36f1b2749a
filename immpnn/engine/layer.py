"""Equations 19 and 20: one layer on every scale, and one mix."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones import State
from immpnn.backbones.edge_dropout import with_edge_dropout
from immpnn.backbones.stack import call
from immpnn.engine.layout import Layout


class Layer(nn.ModuleList):
    """The backbone's layer at one depth: a module for each run of scales.

    Where scales share their weights there may be more runs than modules. The last serves those.
    """

    edge_dropout = 0.0

    def forward(self, states: list[State], layout: Layout, norms: Any, depth: int) -> list[State]:
        """`norms[depth]`, if there are any, has the norm that follows each module."""
        out = []
        for run, (state, graph) in enumerate(zip(states, layout.graphs)):
            own = min(run, len(self) - 1)
            if self.training and self.edge_dropout:
                state = with_edge_dropout(self[own], state, graph, self.edge_dropout)
            else:
                state = self[own](state, graph)
            out.append(state.with_x(call(norms[depth][own], state.x, graph)) if norms else state)
        return out


def mix(mixer: Any, states: list[State], layout: Layout) -> list[State]:
    """Call `mixer` with a tensor per scale or, if it can take that, with one for all."""
    hierarchy, xs = layout.hierarchy, [state.x for state in states]
    if not hierarchy.scales:
        return states
    if not (hierarchy.pooling is None and getattr(mixer, "packs", False)):
        given = layout.apart(xs)
        xs = layout.together(_checked(mixer(list(given), hierarchy), given, mixer))
    elif len(xs) == 1:
        xs = mixer(xs, hierarchy)
    elif all(x.size(1) == xs[0].size(1) for x in xs):
        xs = mixer([ops.join_rows(*xs)], hierarchy)[0].split([x.size(0) for x in xs])
    else:
        xs = layout.together(mixer(layout.apart(xs), hierarchy))
    return [state.with_x(x) for state, x in zip(states, xs)]


def _checked(out: Any, given: list[Tensor], mixer: Any) -> Sequence[Tensor]:
    expected = [x.shape for x in given]
    found = [getattr(x, "shape", x) for x in out] if isinstance(out, (list, tuple)) else type(out)
    if found != expected:
        raise ValueError(
            f"Mixer {type(mixer).__name__!r} must return a list with a tensor for each scale, in "
            f"the shapes that it got: expected {expected}, got {found}."
        )
    return out

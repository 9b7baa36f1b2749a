"""When a model coarsens anew, and when it reuses what it has."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from immpnn.graph import Graph, transformed
from immpnn.hierarchy.build import Coarsening, Descend, check_seed, same_seed
from immpnn.hierarchy.hierarchy import Hierarchy
from immpnn.options import EngineOptions


class Sampler(nn.Module):
    """Draws the hierarchies for a model's calls: new ones in `train()`, the same in `eval()`.

    It remembers the last graph that came alone, with its repeatable hierarchies, because
    full-batch training shows the same one at every step. That saves time and changes no result.
    Copies of a sampler remember nothing.
    """

    def __init__(self, options: EngineOptions, channels: Sequence[int]) -> None:
        super().__init__()
        listed = len(options.coarsener) if isinstance(options.coarsener, list | tuple) else 1
        coarsened = [*channels[:-1][:1]] * listed if options.share_scales else channels[:-1]
        self.coarsening = Coarsening(options.coarsener, coarsened, remember=True)
        self.scales, self.freeze, self.by = options.scales, options.freeze, options.hierarchy_by
        self.count = options.eval_hierarchies
        self.seed = check_seed("hierarchy_seed", options.hierarchy_seed)
        self._last: tuple[Graph | None, dict[tuple[Any, ...], Hierarchy]] = None, {}

    def graph(self, *arguments: Any) -> Graph:
        """`Graph(*arguments)`, which is the remembered one if its content is the same."""
        last = self._last[0]
        if last is not None and not torch.compiler.is_exporting() and last.equals(*arguments):
            return last
        graph = Graph(*arguments)
        learnt = any(t is not None and t.requires_grad for t in (graph.edge_weight, graph.pos))
        if not transformed() and not learnt and graph.num_graphs == 1:
            self._last = graph, {}
        return graph

    def forward(self, graph: Graph, x: Tensor, descend: Descend) -> list[Hierarchy]:
        """The hierarchies whose outputs one call averages. A learned coarsener sees `x`."""
        features: Any = {"x": x, "descend": descend} if self.coarsening.learned else {}
        if self.scales == 0 or self.freeze or not self.training:
            count = 1 if self.training or self.scales == 0 else self.count
            return [self._repeatable(graph, self.seed + k, features) for k in range(count)]
        draws = torch.randint(2**61, [graph.num_graphs], device="cpu")
        chance: Any = {"by": "chance"}
        if pool := self.coarsening.pool_size:  # it holds the hierarchies of eval()'s first seeds
            chance = {"by": self.by, "pooled": self.seed + draws % pool}
        return [self.coarsening.build(graph, self.scales, draws, **chance, **features)]

    def _repeatable(self, graph: Graph, seed: int, features: dict[str, Any]) -> Hierarchy:
        (last, known), key = self._last, (seed, self.scales, self.by)
        if graph is not last or features or transformed():
            known = {}
        if key not in known and self.scales == 0:
            known[key] = Hierarchy.of(graph)
        elif key not in known:
            seeds = same_seed(graph, seed)
            known[key] = self.coarsening.build(graph, self.scales, seeds, by=self.by, **features)
        return known[key]

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_last": (None, {})}

"""The plug-ins of the open hierarchy as a PyG user would write them, to time ours against.

Like the yardstick, it is handed its clusters, unless choosing them is the part that is timed.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch_geometric.nn import EdgePooling
from torch_geometric.utils import add_self_loops, coalesce, remove_self_loops, scatter, softmax

from benchmarks.yardstick import Yardstick

PARTS = {
    "linear": {},
    "cycle": {"mixer": "cycle"},
    "gated": {"mixer": "gated"},
    "smooth": {"pooling": "smooth"},
    "max": {"pooling": "max"},
    "attention": {"pooling": "attention"},
    "voxel": {"coarsener": "voxel"},
    "edge_pool": {"coarsener": "edge_pool"},
    "mesh": {"backbone": "mesh", "geometry": 2},
    "graph norm": {"norm": "graph"},
}
"""Our keywords for each part."""


class MeshLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.edge, self.node = (
            nn.Sequential(
                nn.Linear(k * width, width), nn.ReLU(), nn.Linear(width, width), nn.LayerNorm(width)
            )
            for k in (3, 2)
        )

    def forward(self, h: Tensor, edges: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        j, i = edges
        message = self.edge(torch.cat([h.index_select(0, i), h.index_select(0, j), e], dim=1))
        total = scatter(message, i, dim_size=len(h))
        return h + self.node(torch.cat([h, total], dim=1)), e + message


class StockParts(Yardstick):
    """The yardstick's GCN on one graph, with one of `PARTS` in place of the paper's choice."""

    def __init__(self, part: str, inputs: int, width: int, outputs: int, layers: int, scales: int):
        super().__init__("gcn", inputs, width, outputs, layers, scales)
        self.part, every = part, range(scales + 1)
        if part == "mesh":
            self.layers = nn.ModuleList(
                nn.ModuleList(MeshLayer(width) for _ in every) for _ in range(layers)
            )
            self.encode_edges = nn.Linear(3, width)
        self.score = nn.Linear(width, 1) if part in ("gated", "attention") else None
        self.learned = EdgePooling(width) if part == "edge_pool" else None
        self.norm = nn.InstanceNorm1d(width, affine=True) if part == "graph norm" else None

    def pool(self, h: Tensor, parent: Tensor) -> Tensor:
        if self.part == "attention":
            return scatter(h * softmax(self.score(h), parent), parent)
        return scatter(h, parent, reduce="max" if self.part == "max" else "mean")

    def unpool(self, h: Tensor, parent: Tensor, edges: Tensor) -> Tensor:
        h = h.index_select(0, parent)
        if self.part != "smooth":
            return h
        j, i = add_self_loops(edges, num_nodes=len(h))[0]
        return scatter(h.index_select(0, j), i, reduce="mean")

    def forward(
        self, x: Tensor, edge_index: Tensor, pos: Tensor, given: Sequence[Tensor]
    ) -> Tensor:
        h, edges, places, clusters = [self.encode(x)], [edge_index], [pos], []
        for parent in given:
            pooled = None
            if self.part == "voxel":
                side = 2 * places[-1][edges[-1]].diff(dim=0).norm(dim=2).mean()
                cells = (places[-1] / side + torch.rand(2)).floor().long()
                parent = (cells[:, 0] * 2**20 + cells[:, 1]).unique(return_inverse=True)[1]
            if self.learned is not None:
                pooled, _, _, info = self.learned(
                    h[-1], edges[-1], edge_index.new_zeros(len(h[-1]))
                )
                parent = info.cluster
            clusters.append(parent)
            h.append(self.pool(h[-1], parent) if pooled is None else pooled)
            places.append(scatter(places[-1], parent, reduce="mean"))
            edges.append(coalesce(remove_self_loops(parent[edges[-1]])[0], num_nodes=len(h[-1])))
        e = [None] * len(h)
        if self.part == "mesh":
            steps = [place[j] - place[i] for place, (j, i) in zip(places, edges)]
            e = [self.encode_edges(torch.cat([d, d.norm(dim=1, keepdim=True)], 1)) for d in steps]

        for depth, per_scale in enumerate(self.layers):
            for s, layer in enumerate(per_scale):
                if self.norm is None:
                    h[s], e[s] = layer(h[s], edges[s], e[s])
                else:
                    h[s] = h[s] + self.norm(layer.conv(h[s], edges[s]).T).T.relu()
            if depth < len(self.from_finer):
                self.mix(h, depth, clusters, edges)
        z = h[-1]
        for s in reversed(range(len(clusters))):
            z = torch.cat([h[s], self.unpool(z, clusters[s], edges[s])], dim=1)
        return self.head(z)

    def mix(self, h: list[Tensor], depth: int, clusters: list[Tensor], edges: list[Tensor]) -> None:
        seen = h if self.part == "cycle" else list(h)

        def take(s: int, sent: Tensor) -> None:
            h[s] = h[s] + (self.score(seen[s]).tanh() * sent if self.part == "gated" else sent)

        for s, parent in enumerate(clusters):
            take(s + 1, self.from_finer[depth][s](self.pool(seen[s], parent)))
        for s in reversed(range(len(clusters))):
            take(s, self.unpool(self.from_coarser[depth][s](seen[s + 1]), clusters[s], edges[s]))

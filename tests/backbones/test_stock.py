"""Every convolution that PyG ships either works, or is refused when the model is built."""

import re
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.nn import MLP, conv

from immpnn import IMMPNN, Interleaved, from_pyg
from immpnn.testing import backbone_checks, strategies
from tests.graphs import as_data, messy

META = ["a"], [("a", "to", "a")]
# How to build those that take more than (channels, channels).
ARGUMENTS = {
    **dict.fromkeys(
        ["AGNNConv", "LGConv", "SimpleConv", "WLConv", "WLConvContinuous"], lambda c: ()
    ),
    **dict.fromkeys(["PPFConv", "PointNetConv"], lambda c: ()),
    **dict.fromkeys(["AntiSymmetricConv", "DNAConv", "FAConv"], lambda c: (c,)),
    **dict.fromkeys(["RGCNConv", "FastRGCNConv", "RGATConv", "PANConv"], lambda c: (c, c, 2)),
    **dict.fromkeys(["GINConv", "GINEConv"], lambda c: (MLP([c, c, c]),)),
    **dict.fromkeys(["HANConv", "HGTConv"], lambda c: (c, c, META)),
    **dict.fromkeys(["GMMConv", "PDNConv"], lambda c: (c, c, c, 2)),
    "APPNP": lambda c: (2, 0.1),
    "ChebConv": lambda c: (c, c, 3),
    "DirGNNConv": lambda c: (conv.SAGEConv(c, c),),
    "EdgeConv": lambda c: (nn.Linear(2 * c, c),),
    "GCN2Conv": lambda c: (c, 0.1),
    "GPSConv": lambda c: (c, conv.GINEConv(nn.Linear(c, c))),
    "GatedGraphConv": lambda c: (c, 2),
    "HEATConv": lambda c: (c, c, 1, 1, 2, c, 2),
    "HeteroConv": lambda c: ({("a", "to", "a"): conv.SAGEConv(c, c)},),
    "MixHopConv": lambda c: (c, c // 2, [0, 1]),
    "NNConv": lambda c: (c, c, nn.Linear(c, c * c)),
    "PNAConv": lambda c: (c, c, ["mean", "std"], ["amplification"], torch.tensor([0, 2, 2])),
    "PointGNNConv": lambda c: (nn.Identity(),) * 3,
    "SSGConv": lambda c: (c, c, 0.1),
    "SignedConv": lambda c: (c, c // 2, True),
}


def documented(verdict):
    page = (Path(__file__).parents[2] / "docs" / "backbones.md").read_text("utf-8")
    rows = [line for line in page.splitlines() if line.startswith(f"| {verdict}")]
    return re.findall(r"`(\w+)`", " ".join(row.split("|")[2] for row in rows))


def build(name):
    arguments = ARGUMENTS.get(name, lambda c: (c, c))
    return from_pyg(lambda c: getattr(conv, name)(*arguments(c)))


def test_the_docs_cover_every_convolution():
    listed = documented("Works") + documented("Refused") + documented("Not tried")
    assert set(conv.__all__) - {"MessagePassing"} <= set(listed)


@pytest.mark.parametrize("name", documented("Works"))
def test_works(name, device):
    for edge_dim in None, 8:
        finiteness, *_ = backbone_checks(build(name), device, edge_dim=edge_dim)
        for graph in strategies.awkward_batches()[-1], strategies.path(1), strategies.path(2):
            finiteness.law(finiteness.subject, graph.to(device))


@pytest.mark.parametrize("name", documented("Refused"))
def test_refused(name):
    with pytest.raises(ValueError, match=f"{name} cannot be a backbone"):
        Interleaved(8, 1, backbone=build(name))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda c: conv.GCNConv(c, c, cached=True), "cached=False"),
        (lambda c: conv.DirGNNConv(conv.GCNConv(c, c, cached=True)), "cached=False"),
        (lambda c: conv.GATConv(c, c, heads=2), r"expected \[5, 8\], got \[5, 16\]"),
        (lambda c: conv.GATv2Conv(c, c, edge_dim=3), "edge features of width 8"),
        (conv.GCNConv(8, 8), "function that builds a layer"),
    ],
)
def test_mistakes_are_caught_when_the_model_is_built(layer, message):
    with pytest.raises((TypeError, ValueError), match=message):
        IMMPNN(3, 8, 2, 2, backbone=from_pyg(layer))


@pytest.mark.parametrize(
    ("layer", "reads_edges"),
    [
        (lambda c: conv.GATv2Conv(c, c), False),
        (lambda c: conv.GATv2Conv(c, c, edge_dim=c), True),
        (lambda c: conv.TransformerConv(c, c), False),
        (lambda c: conv.GINEConv(nn.Linear(c, c)), True),
        (lambda c: conv.GENConv(c, c), True),
        (lambda c: conv.SAGEConv(-1, c), False),
    ],
)
def test_edge_features_reach_the_layers_that_take_them(layer, reads_edges, device):
    graph, model = (
        messy().to(device),
        IMMPNN(3, 8, 2, 2, backbone=from_pyg(layer), edge_dim=2).to(device).eval(),
    )
    x, edge_attrs = torch.randn(30, 3).to(device), torch.randn(2, graph.num_edges, 2).to(device)
    outputs = (model(x, graph.edge_index, edge_attr=edge_attr) for edge_attr in edge_attrs)
    assert torch.equal(*outputs) != reads_edges


def test_stock_gcn_equals_ours_on_a_weighted_graph(device):
    data, ours = (
        as_data(messy(weighted=True).to(device)),
        IMMPNN(3, 8, 2, 2, pack=False).to(device).eval(),
    )
    stock = IMMPNN(3, 8, 2, 2, backbone=build("GCNConv")).to(device).eval()
    names = {"lin.weight": "layer.lin.weight", "lin.bias": "layer.bias"}
    stock.load_state_dict(
        {re.sub(r"lin\.\w+", lambda m: names[m[0]], k): v for k, v in ours.state_dict().items()}
    )
    assert_close(stock(data), ours(data))

"""Our plug-ins pass the same kit as anyone's."""

from dataclasses import replace

from torch_geometric.nn import GATv2Conv

from immpnn import from_pyg
from immpnn.backbones import BACKBONES
from immpnn.coarseners import COARSENERS, EdgePool, Matcher
from immpnn.mixers import MIXERS
from immpnn.poolings import POOLINGS
from immpnn.testing import (
    backbone_checks,
    coarsener_checks,
    mixer_checks,
    parametrize,
    pooling_checks,
)
from tests.testing.checks import named

COARSENER_SPECS = [
    *COARSENERS.names(),
    {"name": "graclus", "weighted": True},
    {"name": "heavy_edge", "two_hop": True},
    {"name": "voxel", "size": 1.0, "passes": 2},
    {"name": "edge_pool", "passes": 2},
]
BACKBONE_SPECS = [
    *BACKBONES.names(),
    {"name": "sage", "aggr": "max"},
    {"name": "sage", "aggr": "lstm"},
    {"name": "cognn", "aggr": "sum", "sample": False},
    from_pyg(lambda c: GATv2Conv(c, c, edge_dim=c)),
]
EVERY_OPTION = {"norm": "batch", "dropout": 0.1, "edge_dropout": 0.1, "root_weight": True}
EVERY_OPTION |= {"feed_forward": True, "mlp": True, "act": "gelu", "edge_dim": None}


def is_matcher(spec):
    return issubclass(COARSENERS.resolve(spec)[0], Matcher | EdgePool)


@parametrize(
    *(coarsener_checks(spec, is_matcher(spec), examples=10) for spec in COARSENER_SPECS),
    *(backbone_checks(spec, examples=10) for spec in BACKBONE_SPECS),
    backbone_checks("gated_gcn", examples=5, **EVERY_OPTION),
    backbone_checks("mesh", examples=5, norm="graph", scale_norm="graph", geometry=2),
    *(mixer_checks(name, examples=5) for name in MIXERS.names()),
    *(pooling_checks(name, like_mean=True, examples=5) for name in POOLINGS.names()),
)
def test_law(check, device):
    replace(check, device=device)()


def test_no_built_in_coarsener_is_excused_from_renumbering(device):
    for spec in COARSENER_SPECS:
        assert named(coarsener_checks(spec, device=device), "renumbering").waived is None

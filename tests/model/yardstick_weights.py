"""Loads the yardstick's parameters into our model."""

import re
from collections import defaultdict

import torch

RENAMES = [
    (r"^encode\.", "encoder."),
    (r"^encode_edges\.", "edge_encoder."),
    (r"^head\.0", "head.first"),
    (r"^head\.3", "head.second"),
    (r"^layers\.(\d+)\.\d+", r"engine.layers.\1.0"),
    (r"^(from_\w+)\.(\d+)\.\d+", r"engine.mixers.\2.\1"),
    (r"conv\.nn\.0", "first"),
    (r"conv\.nn\.2", "second"),
    (r"conv\.lin_l", "lin"),
    (r"conv\.lin_r", "own"),
    (r"conv\.att_src", "attention.source.weight"),
    (r"conv\.att_dst", "attention.target.weight"),
    (r"node_norm", "tail.norm"),
    (r"edge_norm", "edge_tail.norm"),
]
BY_KIND = {
    "gcn": [(r"conv\.(lin\.)?", "lin.")],
    "gat": [(r"conv\.lin", "attention.lin"), (r"conv\.", "")],
}


def stacked(kind, weights):
    """The yardstick's tensors by our names, flat, with those of all scales end to end."""
    parts = defaultdict(list)
    for name in sorted(weights):
        ours = name
        for pattern, replacement in RENAMES + BY_KIND.get(kind, []):
            ours = re.sub(pattern, replacement, ours)
        parts[ours].append(weights[name].flatten())
    return {name: torch.cat(values) for name, values in parts.items()}


@torch.no_grad()
def load(model, kind, weights):
    """Copy `weights`, which must be exactly the model's parameters."""
    ours = dict(model.named_parameters())
    for name, value in stacked(kind, weights).items():
        parameter = ours.pop(name)
        parameter.copy_(value.view_as(parameter))
    assert not ours

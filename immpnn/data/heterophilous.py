"""The heterophilous benchmark of Platonov et al. (2023)."""

from pathlib import Path

from torch_geometric.datasets import HeterophilousGraphDataset

from immpnn.data.download import Origin
from immpnn.data.infer import infer_splits
from immpnn.data.protocol import Splits, register_family
from immpnn.data.raw import open_dataset


@register_family("roman-empire", "amazon-ratings", "minesweeper", "tolokers", "questions")
def heterophilous(name: str, root: Path, split: int) -> Splits:
    """Node classification without homophily, on one of ten official splits."""
    origin = Origin(f"{HeterophilousGraphDataset.url}/{name.replace('-', '_')}.npz")
    [data] = open_dataset(HeterophilousGraphDataset, origin, root=str(root), name=name)
    return infer_splits([data], split, "binary" if data.y.max() == 1 else "multiclass")

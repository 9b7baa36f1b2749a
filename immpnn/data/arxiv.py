"""ogbn-arxiv (Hu et al., 2020)."""

import pickle
import sys
from pathlib import Path
from typing import Any

import torch
from torch_geometric.data import Data
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage
from torch_geometric.utils import index_to_mask, to_undirected

from immpnn.data.download import Origin, download
from immpnn.data.extras import require
from immpnn.data.infer import infer_splits
from immpnn.data.protocol import Splits, register_dataset
from immpnn.data.raw import open_dataset, weights_only

URL = "https://snap.stanford.edu/ogb/data/nodeproppred/arxiv.zip"


@register_dataset("ogbn-arxiv")
def arxiv(root: Path, split: int) -> Splits:
    """Classify papers by subject, split by year. Citations count as undirected."""
    kind, folder = import_ogb("ogb.nodeproppred").PygNodePropPredDataset, root / "ogbn_arxiv"
    # Without that file, OGB would prompt, and may delete the folder.
    download(Origin(URL, inside="arxiv"), folder, ["RELEASE_v1.txt"])
    torch.serialization.add_safe_globals([DataEdgeAttr, DataTensorAttr, GlobalStorage])
    dataset = open_dataset(kind, Origin(URL, "arxiv/raw"), name="ogbn-arxiv", root=str(root))
    try:
        with weights_only():
            data, rows = dataset[0], dataset.get_idx_split()
    except (OSError, EOFError, ValueError, RuntimeError, pickle.UnpicklingError) as error:
        raise ValueError(
            f"Could not read the files in {folder / 'split'}: {error}. "
            f"Expected those from {URL}. Delete {folder} to download them again."
        ) from error
    names = {"train_mask": "train", "val_mask": "valid", "test_mask": "test"}
    masks = {key: index_to_mask(rows[name], len(data.x)) for key, name in names.items()}
    edge_index = to_undirected(data.edge_index, num_nodes=len(data.x))
    return infer_splits([Data(data.x, edge_index, y=data.y, **masks)], split, "multiclass")


def import_ogb(module: str) -> Any:
    """Import a module of OGB, without the version check by which it would contact PyPI."""
    hidden = "outdated" not in sys.modules
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    try:
        return require(module, extra="ogb")
    finally:
        if hidden:
            del sys.modules["outdated"]

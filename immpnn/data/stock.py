"""PyG's own collections: Planetoid, TU and MoleculeNet."""

from dataclasses import replace
from pathlib import Path

import torch
from torch_geometric.data import Data
from torch_geometric.datasets import MoleculeNet, Planetoid, TUDataset

from immpnn.data import molecules
from immpnn.data.download import Origin
from immpnn.data.extras import require
from immpnn.data.infer import infer_splits
from immpnn.data.protocol import Splits, register_dataset, register_family
from immpnn.data.raw import open_dataset


@register_family("Cora", "CiteSeer", "PubMed")
def planetoid(name: str, root: Path, split: int) -> Splits:
    """Classify papers in a citation network, on the public split."""
    graphs = open_dataset(Planetoid, Origin(f"{Planetoid.url}/"), root=str(root), name=name)
    return infer_splits(graphs, split)


@register_dataset("tu")
def tu(root: Path, split: int, dataset: str, attributes: bool = False) -> Splits:
    """Any set of the TU collection, by its exact name. `attributes` adds continuous features."""
    origin = Origin(f"{TUDataset.url}/{dataset}.zip", inside=dataset)
    options = {"use_node_attr": attributes, "use_edge_attr": attributes}
    graphs = open_dataset(TUDataset, origin, root=str(root), name=dataset, **options)
    return infer_splits(graphs, split)


@register_family("MUTAG", "PROTEINS", "ENZYMES", "NCI1", "DD", "COLLAB", "IMDB-BINARY")
def common_tu(name: str, root: Path, split: int, attributes: bool = False) -> Splits:
    """Classify the graphs of a common TU set, split 80/10/10 at random."""
    return tu(root, split, name, attributes)


@register_family(*MoleculeNet.names)
def moleculenet(name: str, root: Path, split: int) -> Splits:
    """Predict properties of molecules, split 80/10/10 at random."""
    require("rdkit", extra="molecules")
    origin = Origin(MoleculeNet.url.format(MoleculeNet.names[name][1]))
    graphs = list(open_dataset(MoleculeNet, origin, root=str(root), name=name, from_smiles=_parse))
    splits = infer_splits((graph for graph in graphs if graph.parsed), split)
    lost = [str(row + 1) for row, graph in enumerate(graphs) if not graph.parsed]
    summary = f"Left out {len(lost)} rows whose SMILES do not parse: {', '.join(lost)}."
    metric = "rmse" if splits.target == "regression" else "auc"
    return replace(splits, metric=metric, model=molecules.MODEL, summary=summary if lost else "")


def _parse(text: str) -> Data:
    """PyG would drop a bad row with a warning, and only once. A stand-in keeps it countable."""
    molecule = molecules.from_smiles(text)
    graph = molecule or molecules.from_smiles("C")
    assert graph is not None
    graph.parsed = torch.tensor([molecule is not None])
    return graph

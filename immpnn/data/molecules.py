"""SMILES as graphs, with the atom and bond codes of the Open Graph Benchmark."""

from collections.abc import Iterable
from typing import Any

import torch
from torch_geometric.data import Data

from immpnn.data.extras import require

MODEL = {"encoder": "atoms", "edge_encoder": "bonds", "edge_dim": 3}
"""The model settings that suit such graphs."""


class _Codes(dict[Any, int]):
    """The position of each listed value. Every other value shares the code after them."""

    def __init__(self, values: Iterable[Any]) -> None:
        super().__init__((value, code) for code, value in enumerate(values))

    def __missing__(self, value: Any) -> int:
        return len(self)


_ELEMENT, _DEGREE, _CHARGE = _Codes(range(1, 119)), _Codes(range(11)), _Codes(range(-5, 6))
_HYDROGENS, _RADICALS = _Codes(range(9)), _Codes(range(5))
_CHIRALITY = _Codes(["CHI_UNSPECIFIED", "CHI_TETRAHEDRAL_CW", "CHI_TETRAHEDRAL_CCW", "CHI_OTHER"])
_HYBRID = _Codes(["SP", "SP2", "SP3", "SP3D", "SP3D2"])
_BOND = _Codes(["SINGLE", "DOUBLE", "TRIPLE", "AROMATIC"])
_STEREO = _Codes(["STEREONONE", "STEREOZ", "STEREOE", "STEREOCIS", "STEREOTRANS"])


def from_smiles(text: str) -> Data | None:
    """The molecule with `x` `[N, 9]` and `edge_attr` `[E, 3]`; `None` if there is none in `text`.

    >>> from_smiles("CCO")
    Data(x=[3, 9], edge_index=[2, 4], edge_attr=[4, 3])
    """
    with require("rdkit.rdBase", extra="molecules").BlockLogs():
        molecule = require("rdkit.Chem", extra="molecules").MolFromSmiles(text)
    if molecule is None or not molecule.GetNumAtoms():
        return None
    atoms = map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
    bonds = map(molecule.GetBondWithIdx, range(molecule.GetNumBonds()))
    x = torch.tensor(list(map(_atom, atoms)))
    rows = torch.tensor(list(map(_bond, bonds)), dtype=torch.long).view(-1, 5)
    edge_index = rows[:, [0, 1, 1, 0]].reshape(-1, 2).T.contiguous()
    return Data(x=x, edge_index=edge_index, edge_attr=rows[:, 2:].repeat_interleave(2, dim=0))


def scaffold_of(molecule: Any) -> str:
    """The SMILES of an RDKit molecule's rings and the links between them (Bemis and Murcko)."""
    murcko = require("rdkit.Chem.Scaffolds.MurckoScaffold", extra="molecules")
    return murcko.MurckoScaffoldSmiles(mol=molecule, includeChirality=False)


def _atom(atom: Any) -> tuple[int, ...]:
    return (
        _ELEMENT[atom.GetAtomicNum()],
        _CHIRALITY[atom.GetChiralTag().name],
        _DEGREE[atom.GetTotalDegree()],
        _CHARGE[atom.GetFormalCharge()],
        _HYDROGENS[atom.GetTotalNumHs()],
        _RADICALS[atom.GetNumRadicalElectrons()],
        _HYBRID[atom.GetHybridization().name],
        atom.GetIsAromatic(),
        atom.IsInRing(),
    )


def _bond(bond: Any) -> tuple[int, ...]:
    codes = _BOND[bond.GetBondType().name], _STEREO[bond.GetStereo().name], bond.GetIsConjugated()
    return bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), *codes

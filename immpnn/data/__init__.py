"""Datasets that `immpnn train` knows by name."""

from immpnn.data import arxiv, cities, files, heterophilous, lrgb, poisson, stock, transfer
from immpnn.data.protocol import DATASETS, Splits, register_dataset

__all__ = [
    "DATASETS",
    "Splits",
    "arxiv",
    "cities",
    "files",
    "heterophilous",
    "lrgb",
    "poisson",
    "register_dataset",
    "stock",
    "transfer",
]

"""The words by which columns and cells are recognised."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np


def fold(name: str) -> str:
    """What is left of a column's name without its case, spaces and punctuation.

    >>> fold("Page Type ") == fold("page_type")
    True
    """
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


def listed(items: Sequence[object], most: int = 12) -> str:
    """The first few, for a message.

    >>> listed("abcd", most=2)
    'a, b and 2 more'
    """
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def are_times(values: np.ndarray) -> bool:
    """Whether all could be Unix times from 1990 to 2040, in seconds or in milliseconds."""
    return any(not ((values < 6.3e8 * unit) | (values > 2.2e9 * unit)).any() for unit in (1, 1000))


_PAIRS = "source target, src dst, src dest, src tgt, source destination, from to, start end, u v"
_MORE = "origin destination, head tail, sender receiver, parent child, row col, citing cited"
ENDS = [
    (f"{first}{tail}", f"{second}{tail}")
    for first, second in map(str.split, f"{_PAIRS}, {_MORE}".split(", "))
    for tail in ("", "id", "node", "nodeid")
] + [(f"{stem}{a}", f"{stem}{b}") for stem in ("id", "node") for a, b in ("12", "ab")]
IDS = ["id", "nodeid", "node", "vertexid", "vertex", "name", "nodename"]
WEIGHTS = ["weight", "weights", "edgeweight"]
SMILES = ["smiles", "canonicalsmiles", "isomericsmiles", "smile", "smi", "mol"]
POSITIONS = [("lon", "lat"), ("lng", "lat"), ("longitude", "latitude"), ("x", "y")]
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
NUMBER = re.compile(r"[+\-\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")

"""METIS graphs: a header `n m [fmt [ncon]]`, then a line for each vertex.

The three digits of `fmt` say whether a line begins with the vertex's size, whether its `ncon`
weights follow, and whether each neighbour is followed by the edge's weight.
"""

import re
from itertools import dropwhile
from pathlib import Path

import numpy as np

from immpnn.data.files.column import Column
from immpnn.data.files.graph import FileGraph
from immpnn.data.files.source import MAX_NODES, check_claim, check_size, read_text
from immpnn.data.files.table import Table

MAX_WEIGHTS = 1024  # per vertex

_HEADER = re.compile(r"(\d{1,18})\s+(\d{1,18})(?:\s+([01]{1,3})(?:\s+(\d{1,18}))?)?")
_ODD = re.compile(r"[^0-9 \t]|\d{19}")


def read_metis(path: Path) -> FileGraph:
    everything = enumerate(read_text(path).removesuffix("\n").split("\n"), 1)
    lines = [(at, line.strip()) for at, line in everything if not line.lstrip().startswith("%")]
    (line, header), *lines = list(dropwhile(lambda line: not line[1], lines)) or [(1, "")]
    place = f"{path}, line {line}"
    if not (found := _HEADER.fullmatch(header)):
        raise ValueError(
            f"{place}: expected the METIS header 'n m [fmt [ncon]]', got {header[:60]!r}. "
            "If this is an edge list, let its name end in .txt."
        )
    size, edges = check_size(place, int(found[1]), MAX_NODES, "nodes"), int(found[2])
    sized, weighed, weighted = (digit == "1" for digit in (found[3] or "").zfill(3))
    ncon = check_size(place, int(found[4] or 0), MAX_WEIGHTS * weighed, "weights per vertex")
    names = ["size"] * sized + [f"weight {k + 1}" for k in range(ncon or weighed)]

    # An empty line is a vertex without neighbours, unless there are enough lines without it.
    filled = [(at, text) for at, text in lines if text]
    lines = filled if len(filled) == size else lines[:size] + [e for e in lines[size:] if e[1]]
    check_claim(place, size, len(lines), "vertices")
    rows = np.array([at for at, _ in lines], dtype=np.int64)
    texts = Column("vertex", np.array([text for _, text in lines], dtype=object), path, rows)
    odd = np.array([bool(_ODD.search(text)) for text in texts.cells])
    texts.refuse(odd, "whole numbers", "Correct the line.")
    counts = np.array([len(text.split()) for text in texts.cells], dtype=np.int64)
    degrees, spare = np.divmod(counts - len(names), 1 + weighted)
    remedy = "It has too few numbers. If the file is truncated, copy it again."
    texts.refuse((degrees < 0) | (spare > 0), f"a line for fmt={found[3]}", remedy)

    numbers = np.fromstring(" ".join(texts.cells).strip(), dtype=np.int64, sep=" ")
    leading = (counts.cumsum() - counts)[:, None] + np.arange(len(names))
    nodes = Table.of_cells(path, rows, **dict(zip(names, numbers[leading.T])))
    listed = np.delete(numbers, leading.ravel()).reshape(-1, 1 + weighted).T
    source = np.repeat(np.arange(size), degrees)
    cells = dict(zip(("neighbour", "edge_weight"), listed))
    table = Table.of_cells(path, rows[source], vertex=source + 1, **cells)
    target = table.columns[1].places(range(1, size + 1))
    _check_symmetry(table, source * size + target, target * size + source)
    check_claim(place, 2 * edges, len(source), f"neighbours for its {edges:,} edges")
    once = table.take(np.flatnonzero(source <= target))
    return FileGraph.numbered(once, range(1, size + 1), False, nodes.columns)


def _check_symmetry(table: Table, forward: np.ndarray, backward: np.ndarray) -> None:
    """Each edge is listed at both ends. `forward` and `backward` number it in each direction."""
    _, neighbour, *weights = table.columns
    there, back = forward.argsort(), backward.argsort()
    if not np.array_equal(forward[there], backward[back]):
        remedy = "It does not list this vertex back: add that."
        neighbour.refuse(~np.isin(forward, backward), "each edge at both its ends", remedy)
    for weight in weights:
        unequal = weight.cells[there] != weight.cells[back]
        remedy = "The neighbour gives it another weight: correct one."
        weight.take(there).refuse(unequal, "one weight for each edge", remedy)

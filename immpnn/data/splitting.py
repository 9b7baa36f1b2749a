"""Seeded splits for data that comes without one."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def random_split(
    rows: Tensor | int, seed: int, shares: Sequence[float] = (0.8, 0.1, 0.1)
) -> tuple[Tensor, ...]:
    """Sorted row numbers for each share. `rows` is their count, or a class for each to stratify by.

    Each class is spread evenly over [0, 1), and the shares are cut from that interval. The first
    share has a row of every class.

    >>> [len(part) for part in random_split(torch.arange(100) % 2, seed=0)]
    [80, 10, 10]
    """
    classes = torch.zeros(rows) if isinstance(rows, int) else rows.view(-1)
    count, generator = len(classes), torch.Generator().manual_seed(seed)
    _, group, sizes = classes.unique(return_inverse=True, return_counts=True)
    order = torch.randperm(count, generator=generator)
    order = order[group[order].argsort(stable=True)]
    group = group[order]
    rank = torch.arange(count) - (sizes.cumsum(0) - sizes)[group]
    offset = torch.rand(len(sizes), generator=generator, dtype=torch.float64)
    place = ((rank + offset[group]) / sizes[group]).masked_fill(rank == 0, 0)
    cuts = (torch.tensor(shares[:-1], dtype=torch.float64).cumsum(0) * count).round().long()
    cuts = cuts.clamp(min=len(sizes))
    parts = order[place.argsort(stable=True)].tensor_split(cuts)
    return tuple(part.sort().values for part in parts)


def group_split(
    groups: np.ndarray, classes: np.ndarray, seed: int, shares: Sequence[float]
) -> np.ndarray:
    """Each row's share, as its place in `shares`. `groups` counts from 0, and each stays whole.

    The groups come in random order, but first those that would fill half of the smallest share.
    Each goes where its classes are furthest from their due. The last ones fill shares still empty.

    >>> np.bincount(group_split(np.arange(100) // 5, np.zeros(100, int), 0, (0.8, 0.1, 0.1)))
    array([80, 10, 10])
    """
    sizes = np.bincount(groups)
    members = np.split(classes[groups.argsort(kind="stable")], sizes.cumsum()[:-1])
    order = np.random.default_rng(seed).permutation(len(sizes))
    large = np.where(sizes > min(shares) * len(groups) / 2, sizes, 0)
    order = order[(-large[order]).argsort(kind="stable")]
    filled = np.zeros((len(shares), classes.max() + 1))
    chosen, empty = np.zeros(len(sizes), dtype=np.int64), set(range(len(shares)))
    for left, group in zip(range(len(order), 0, -1), order):
        own = np.bincount(members[group], minlength=filled.shape[1])
        share = min(empty) if left <= len(empty) else ((filled + own / 2) @ own / shares).argmin()
        chosen[group] = share
        filled[share] += own
        empty.discard(share)
    return chosen[groups]

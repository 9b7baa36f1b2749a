"""Large arrays are used again, but never while something still refers to them."""

import numpy as np
import pytest
import torch

from immpnn import ops
from immpnn.graph import buffers
from immpnn.graph.buffers import LARGE, buffer


@pytest.fixture(autouse=True)
def pool(monkeypatch):
    monkeypatch.setattr(buffers, "_POOL", fresh := buffers._Pool())
    return fresh


def test_a_freed_array_serves_the_next_of_about_its_size():
    address = buffer(np.float32, LARGE).ctypes.data
    assert address % 64 == 0
    assert buffer(np.float32, LARGE - 100).ctypes.data == address


@pytest.mark.parametrize(
    "view", [lambda a: a[5:], lambda a: a.view(np.int32).T[0], lambda a: torch.from_numpy(a)[3]]
)
def test_any_view_keeps_its_array_from_being_used_again(view):
    first = buffer(np.float32, 1024, 512)
    first[:] = 0
    kept = view(first)
    del first
    buffer(np.float32, 1024, 512)[:] = 1
    assert not kept.any()


def test_little_more_is_kept_than_was_ever_in_use_and_nothing_after_empty_cache(pool):
    for megabytes in 20, 45, 100, 220:
        buffer(np.uint8, megabytes << 20)
    assert 220 << 20 < sum(map(len, pool.spare)) < 260 << 20
    ops.empty_cache()
    assert not pool.spare

"""Time, memory and launches of a step."""

import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.workloads import Setting, Workload, make_step
from immpnn import build_hierarchy
from immpnn.ops.matching import first_come

Step = Callable[[], object]


def take_turns(steps: Sequence[Step], seconds: float) -> list[float]:
    """The median time of each step. They alternate, so that a busy machine slows all alike."""
    for step in steps:
        step()
    rounds: list[list[float]] = []
    while len(rounds) < 3 or sum(map(sum, rounds)) < seconds:
        rounds.append([_time(step) for step in steps])
    return [statistics.median(times) for times in zip(*rounds)]


def best_time(step: Step) -> float:
    """The best of two to five runs, stopping after three seconds."""
    times = [_time(step), _time(step)]  # the first pays for fresh memory
    while len(times) < 5 and sum(times) < 3:
        times.append(_time(step))
    return min(times)


def _time(step: Step) -> float:
    start = time.perf_counter()
    step()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def alone(side: str, work: Workload, setting: Setting) -> tuple[float, float]:
    """Seconds and peak MiB in a process of its own. The side `"hierarchy"` only draws one."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_alone, side, work, setting).result()


def _alone(side: str, work: Workload, setting: Setting) -> tuple[float, float]:
    def prepare(setting: Setting) -> Step:
        graph = setting.graph(work)
        if side == "hierarchy":
            return lambda: build_hierarchy(graph.edge_index, graph.num_nodes, work.scales)
        return make_step(side, work, graph, setting)

    prepare(Setting(setting.device, shrink=max(work.nodes // 4000, 1)))()  # loads the kernels
    step = prepare(setting)
    if setting.device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        return best_time(step), torch.cuda.max_memory_allocated() / 2**20
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _peak_resident()
    return best_time(step), _peak_resident() - before


def _peak_resident() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


class _Launches(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        waits = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & {*func.tags}
        if func is torch.ops.aten.index.Tensor:
            waits = any(index is not None and index.dtype is torch.bool for index in args[1])
        self.counts["syncs"] += bool(waits)
        self.counts["launches"] += not func.is_view and "empty" not in func.__name__
        return func(*args, **(kwargs or {}))


def count_launches(step: Step) -> tuple[int, int]:
    """The ops that would each launch at least one GPU kernel, and those that would wait for it.

    The optimiser is left out. Triton's kernels are counted and not run.
    """
    mode = _Launches()

    def note(*args: Any, **kwargs: Any) -> None:
        mode.counts["launches"] += 1

    def on_host(*args: Any) -> Any:
        """A GPU copies the ranked edges to the host, waits, and gets the labels back."""
        mode.counts.update(launches=2, syncs=1)
        return first_come(*args)

    with (
        patch("immpnn.ops.matching.first_come", on_host),
        patch("torch.optim.AdamW.step"),
        patch("triton.runtime.jit.KernelInterface.__getitem__", lambda *_: note),
    ):
        step()
        mode.counts.clear()
        with mode:
            step()
    return mode.counts["launches"], mode.counts["syncs"]

"""Where the jobs of a sweep run: in processes here, or through submitit."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from loky import BrokenProcessPool, ProcessPoolExecutor

from immpnn.data.extras import require
from immpnn.experiments.sweep.jobs import Job

Outcomes = Generator[tuple[int, str | None], None, None]
"""The number of each job as it ends, and what went wrong with it."""


def in_processes(jobs: Sequence[Job], slots: int, threads: int) -> Outcomes:
    """Each slot has a process of its own, so that a crash takes only one run with it."""
    # Loky replaces a worker whose memory has grown, as any large run makes it. No job is lost.
    warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
    waiting, pools = iter(enumerate(jobs)), [_pool(slot, threads) for slot in range(slots)]
    running: dict[Future[str | None], tuple[int, int]] = {}

    def start(slot: int) -> None:
        for number, job in islice(waiting, 1):
            running[pools[slot].submit(job, threads)] = slot, number

    try:
        for slot in range(slots):
            start(slot)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, number = running.pop(future)
                try:
                    error = future.result()
                except BrokenProcessPool:
                    error = "Its process died, perhaps for lack of memory. Try fewer --jobs."
                    pools[slot] = _pool(slot, threads)
                start(slot)
                yield number, error
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _pool(slot: int, threads: int) -> Any:
    env = {"OMP_NUM_THREADS": str(threads)}
    if (gpus := torch.cuda.device_count()) > 1:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        env["CUDA_VISIBLE_DEVICES"] = str(
            (visible.split(",") if visible else range(gpus))[slot % gpus]
        )
    return ProcessPoolExecutor(1, initializer=_serve, initargs=[os.getpid()], env=env)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the sweep, and end with it: an orphan would keep its run folder locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def submitter(folder: Path, settings: Mapping[str, Any]) -> Any:
    """Submitit's executor, from its `cluster` and the arguments of its `update_parameters`."""
    submitit, parameters = require("submitit", extra="slurm"), dict(settings)
    cluster = parameters.pop("cluster", "slurm")
    try:
        executor = submitit.AutoExecutor(folder, cluster=cluster)
        executor.update_parameters(**{"timeout_min": 24 * 60, "name": "immpnn", **parameters})
    except (AssertionError, NameError, RuntimeError, ValueError) as error:
        raise ValueError(f"Submitit refuses {dict(settings)}: {error}") from error
    return executor


def through_submitit(
    jobs: Sequence[Job], slots: int, threads: int | None, executor: Any
) -> Outcomes:
    """Send `slots` jobs at a time, which Slurm gets as one array."""
    from submitit.helpers import as_completed

    local = executor.cluster != "slurm"
    for first in range(0, len(jobs), slots):
        with executor.batch():
            sent = [executor.submit(job, threads) for job in jobs[first:][:slots]]
        try:
            for done in as_completed(sent, poll_frequency=0.5 if local else 10):
                failure = done.exception()
                yield first + sent.index(done), str(failure) if failure else done.result()
        finally:
            for unfinished in (job for job in sent if not job.done()):
                unfinished.cancel(check=False)

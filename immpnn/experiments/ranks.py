"""The device, and under `torchrun` the other processes."""

import os
from typing import Any

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning_fabric.strategies import DDPStrategy
from torch import Tensor, distributed, nn

from immpnn.experiments.config import TrainConfig


def device_of(settings: TrainConfig) -> str:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise ValueError("Got train.device=cuda, but torch sees no GPU. Use train.device=cpu.")
    return "cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu"


class Ranks:
    """A `Fabric`, and what its processes tell each other. One process alone tells nothing."""

    def __init__(self, settings: TrainConfig) -> None:
        # Naming the environment keeps Fabric from taking a Slurm job's tasks for our ranks.
        layout: dict[str, Any] = {"devices": 1, "plugins": LightningEnvironment()}
        if TorchElasticEnvironment.detect():
            local = int(os.environ["LOCAL_WORLD_SIZE"])
            layout = {
                "devices": local,
                "num_nodes": int(os.environ["WORLD_SIZE"]) // local,
                "plugins": TorchElasticEnvironment(),
                # A user's plug-in may have parameters without any effect.
                "strategy": DDPStrategy(find_unused_parameters=True, broadcast_buffers=False),
            }
        # Fabric's "64-true" would round the outputs to 32 bits. The model is converted instead.
        precision = None if settings.precision == "64-true" else settings.precision
        self.fabric = Fabric(accelerator=device_of(settings), precision=precision, **layout)
        if "strategy" in layout:
            self.fabric.launch()
        self.rank, self.count = self.fabric.global_rank, self.fabric.world_size

    def mean(self, value: Tensor) -> Tensor:
        if self.count > 1:
            distributed.all_reduce(value := value / self.count)
        return value

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def first(self, value: Any) -> Any:
        """The first process's `value`."""
        return self.fabric.broadcast(value)

    def share_buffers(self, model: nn.Module) -> None:
        """Give all the batch statistics of the first process, whose model is the one saved."""
        for buffer in model.buffers() if self.count > 1 else ():
            distributed.broadcast(buffer, 0)

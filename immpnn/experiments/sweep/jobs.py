"""One run, in a form that another process can take."""

import json
import sys
import traceback
from dataclasses import dataclass
from typing import Any

import torch

from immpnn.experiments.config import Config
from immpnn.experiments.registries import REGISTRIES
from immpnn.experiments.train import train


@dataclass(frozen=True)
class Job:
    """A config, with the plug-ins that it names: they may have been registered in a notebook."""

    config: Config
    plugins: list[dict[str, Any]]
    path: list[str]

    @classmethod
    def of(cls, config: Config) -> "Job":
        text = json.dumps(config.model_dump(), default=str).lower()
        plugins = [
            {name: registry.find(name) for name in registry.names() if json.dumps(name) in text}
            for registry in REGISTRIES
        ]
        return cls(config, plugins, list(sys.path))

    def __call__(self, threads: int | None = None) -> str | None:
        """Train, and return what went wrong, if anything did."""
        sys.path += [folder for folder in self.path if folder not in sys.path]
        for registry, plugins in zip(REGISTRIES, self.plugins):
            for name, plugin in plugins.items():
                registry.register(name, replace=True)(plugin)
        if threads is not None:
            torch.set_num_threads(threads)
        try:
            train(self.config)
        except Exception as error:  # a plug-in may raise anything, and the sweep goes on
            return "".join(traceback.format_exception_only(error)).strip()
        return None

    def checkpoint(self, *arguments: Any) -> Any:
        """Submitit calls this when Slurm ends the job. The same job again resumes the run."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *arguments)

"""The seeds and splits on which all models are trained, and what a score is worth on each."""

from dataclasses import dataclass
from itertools import cycle

from torch import Tensor, nn
from torch_geometric.data import Data

from immpnn.data import Splits
from immpnn.experiments import build
from immpnn.experiments.config import Config, TrainConfig
from immpnn.experiments.ranks import Ranks
from immpnn.experiments.task import Task, labels

_ROUNDING = 1e-6  # of a regression error, relative to that of a constant guess


@dataclass(frozen=True)
class Repeat:
    """One run of each model.

    Attributes:
        guess: The validation score of one answer for all inputs, taken from the training labels.
        resolution: The least difference in the test score that means anything: one label's worth.
    """

    seed: int
    split: int
    guess: float
    resolution: float


def choose_repeats(recipe: Config, splits: Splits, count: int) -> list[Repeat]:
    """Seeds count up from the recipe's. So do splits, unless it names one or the data has no more.

    `splits` is the recipe's own. A larger `count` only adds to the list.
    """
    if recipe.seed + count > 2**32:
        raise ValueError(f"Expected a seed of at most {2**32 - count}, got {recipe.seed}.")
    first, data = recipe.data.split, build.fingerprint(splits)
    found = [(first, *_yardsticks(recipe, splits))]
    for split in () if "split" in recipe.data.model_fields_set else range(first + 1, first + count):
        try:
            other = build.load_splits(recipe.data.model_copy(update={"split": split}))
        except ValueError:  # the dataset has only so many
            break
        if build.fingerprint(other) == data:
            break
        found.append((split, *_yardsticks(recipe, other)))
    seeds = range(recipe.seed, recipe.seed + count)
    return [Repeat(seed, *rest) for seed, rest in zip(seeds, cycle(found))]


def _yardsticks(recipe: Config, splits: Splits) -> tuple[float, float]:
    settings = build.complete(recipe, splits).train
    settings = settings.model_copy(update={"device": "cpu", "parts": None})
    task = Task(splits, settings, Ranks(settings), head=None)
    guess = task.score(_Constant(_best_guess(splits, settings)), "val").metric
    if splits.target == "regression":
        return guess, _ROUNDING * guess
    return guess, 1 / labels(splits, "test").numel()


def _best_guess(splits: Splits, settings: TrainConfig) -> Tensor:
    y = labels(splits, "train")
    if splits.target == "multiclass":
        return y.bincount(minlength=splits.outputs) / len(y)
    centre = y.float().nanmedian(0).values if settings.metric == "mae" else y.float().nanmean(0)
    return (centre - 0.5 if splits.target == "binary" else centre).nan_to_num()


class _Constant(nn.Module):
    def __init__(self, output: Tensor) -> None:
        super().__init__()
        self.output = output

    def forward(self, batch: Data) -> Tensor:
        return self.output.expand(len(batch.y), -1)

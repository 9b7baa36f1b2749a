"""What a dataset hands to the training loop, and the registry of datasets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from itertools import takewhile
from typing import Any, Literal, TypeVar

from torch_geometric.data import Data

from immpnn.registry import Registry

Target = Literal["multiclass", "binary", "regression"]
Loader = TypeVar("Loader", bound=Callable[..., Any])


@dataclass(frozen=True)
class Splits:
    """A dataset, ready to train on.

    Each graph has `x`, `edge_index` and `y`, with a row of `y` per node or, if `level` is
    `"graph"`, one row. A boolean `mask` over the nodes, if there is one, marks the rows that count.
    `edge_weight`, `edge_attr` and `pos` reach the model too.

    Attributes:
        target: `"multiclass"`: `y` is `[rows]`, with classes from 0, or -1 for none.
            `"binary"`: `[rows, outputs]` of 0 and 1, with a logit for each column.
            `"regression"`: `[rows, outputs]`, in the user's units. In both, NaN is a missing label.
        outputs: The number of classes or columns.
        metric: `accuracy`, `f1`, `auc`, `ap`, `mae`, `rmse` or `relative_l2`.
        model: Settings under `model` that suit this data, used unless the config gives them.
        summary: What was understood of the data, to show before training.
        stored: Plain JSON values that the run folder keeps as `data.json`.
    """

    train: Sequence[Data]
    val: Sequence[Data]
    test: Sequence[Data]
    target: Target
    outputs: int
    metric: str
    level: Literal["node", "graph"] = "node"
    model: Mapping[str, Any] = field(default_factory=dict)
    summary: str = ""
    stored: Mapping[str, Any] | None = None


def _given(plugin: Callable[..., Any]) -> int:
    """A dataset may begin with the parameters `root` and `split`. A PyG class's `split` differs."""
    leading = ["root"] if isinstance(plugin, type) else ["root", "split"]
    pairs = zip(signature(plugin).parameters, leading)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


DATASETS: Registry[Callable[..., Splits]] = Registry(
    "dataset", _given, lambda plugin, options: partial(plugin, **options)
)
register_dataset = DATASETS.register


def register_family(*names: str) -> Callable[[Loader], Loader]:
    """Register a function `(name, root, split, **options)` under each of several names."""

    def decorate(load: Loader) -> Loader:
        for name in names:
            member = partial(load, name)
            member.__doc__ = load.__doc__
            register_dataset(name)(member)
        return load

    return decorate

"""The settings of one run."""

import math
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from immpnn.options import ModelOptions, is_plugin
from immpnn.registry import unknown

MAX_BUDGET = 200_000_000


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


Whole = Annotated[int, BeforeValidator(_no_flag), Field(ge=0)]
Positive = Annotated[Whole, Field(ge=1)]
Number = Annotated[float, BeforeValidator(_no_flag), Field(ge=0, allow_inf_nan=False)]
Plugin = str | dict[str, Any]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())


class DataConfig(Section):
    """Any further keys are the dataset's options, and are checked against its signature."""

    model_config = ConfigDict(extra="allow")

    name: str
    root: Path = Path("data")
    split: Annotated[Whole, Field(lt=2**32)] = 0
    target: Literal["multiclass", "binary", "regression"] | None = None
    encoding: Literal["rwse", "lappe"] | None = None
    encoding_steps: Annotated[Positive, Field(le=1024)] | None = None


class _Shape(Section):
    """The widths and the depth of `IMMPNN`. The dataset supplies the outer widths.

    `budget` sets `hidden_channels`. It is a number of parameters, or `"plain"` for as many as the
    same model has at `scales=0`.
    """

    in_channels: Positive | None = None
    hidden_channels: Positive | list[Positive] = 64
    out_channels: Positive | None = None
    num_layers: Positive = 4
    budget: Annotated[Positive, Field(le=MAX_BUDGET)] | Literal["plain"] | None = None


def _written(option: Any) -> Any:
    """The type of a model's option as a file can give it. The model itself checks the rest."""
    kinds = set(get_args(option.type)) or {option.type}
    if option.name == "scales":
        return Whole | Literal["auto"]
    if within := option.metadata["within"]:
        kind: Any = Positive if within[0] else Whole
    elif is_plugin(option):
        kind = Plugin | list[Plugin] if option.name == "coarsener" else Plugin
    else:
        kind = {bool: bool, float: Annotated[Number, Field(le=1)]}.get(option.type, str)
    return kind | None if NoneType in kinds else kind


if TYPE_CHECKING:

    class ModelConfig(_Shape):
        def __init__(self, **settings: Any) -> None: ...

        def __getattr__(self, option: str) -> Any: ...

else:
    _options = {each.name: (_written(each), each.default) for each in fields(ModelOptions)}
    ModelConfig = create_model("ModelConfig", __base__=_Shape, __module__=__name__, **_options)


class TrainConfig(Section):
    epochs: Positive = 100
    batch_size: Positive = 32
    parts: Positive | None = None
    parts_per_batch: Positive = 1
    loss: str | None = None
    metric: str | None = None
    rescale: bool = True
    optimizer: Literal["adamw", "adam"] = "adamw"
    lr: Number = 1e-3
    weight_decay: Number = 0.0
    schedule: Literal["constant", "cosine", "plateau"] = "constant"
    warmup: Whole = 0
    clip: Annotated[Number, Field(gt=0)] | None = None
    eval_every: Positive = 1
    patience: Positive | None = None
    stop_loss: Number | None = None
    stop_metric: Number | None = None
    tensorboard: bool = False
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["32-true", "64-true", "bf16-mixed"] = "32-true"

    def lr_at(self, epoch: int) -> float:
        """The learning rate of an epoch, counted from 0: a linear warm-up, then the schedule."""
        if epoch < self.warmup:
            return self.lr * max(1e-6, epoch / self.warmup)
        progress = (epoch - self.warmup) / (self.epochs - self.warmup)
        return self.lr * (
            (1 + math.cos(math.pi * progress)) / 2 if self.schedule == "cosine" else 1
        )


class Config(Section):
    seed: Annotated[Whole, Field(lt=2**32)] = 0
    out: Path | None = None
    data: DataConfig
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()


def name_of(plugin: object) -> object:
    """The name in a plug-in's spec, in lower case. Any other value stays as it is."""
    name = plugin.get("name") if isinstance(plugin, dict) else plugin
    return name.lower() if isinstance(name, str) else name


def validate(settings: Mapping[str, Any]) -> Config:
    """The config that `settings` describe. The error has a line for each key that is wrong."""
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        lines = {tuple(e["loc"][:2]): _explain(e) for e in reversed(error.errors())}
        raise ValueError("\n".join(reversed(lines.values()))) from None


def _explain(error: Any) -> str:
    key = ".".join(map(str, error["loc"][:2]))
    if error["type"] == "extra_forbidden":
        return unknown("key", key, _keys(error["loc"][:-1]))
    if error["type"] == "missing":
        return f"Expected the key {key!r}. Add it, or start from a preset with 'base: PRESET'."
    return f"{key}: {error['msg'].removeprefix('Value error, ')}, got {error['input']!r}."


def _keys(section: tuple[str, ...]) -> list[str]:
    """The keys of a section; at the top, those of all sections, in case the prefix is missing."""
    keys = []
    for name, field in Config.model_fields.items():
        inner = getattr(field.annotation, "model_fields", None)
        if section in ((), (name,)):
            keys += [name] if inner is None else [f"{name}.{key}" for key in inner]
    return keys

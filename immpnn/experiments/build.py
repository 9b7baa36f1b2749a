"""From a config to the data and the model."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

from torch import nn

from immpnn.data import Splits
from immpnn.data.cache import digest
from immpnn.data.encodings import ENCODINGS, with_encoding
from immpnn.data.opening import dataset_options, open_splits
from immpnn.data.packed import Packed
from immpnn.experiments.budget import widest
from immpnn.experiments.config import Config, DataConfig, ModelConfig, TrainConfig, name_of
from immpnn.experiments.losses import LOSSES
from immpnn.experiments.metrics import ERRORS, SCORES
from immpnn.experiments.seeds import seeded
from immpnn.experiments.task import PARTS, check_labels
from immpnn.model import IMMPNN
from immpnn.registry import check_choice


def load_splits(data: DataConfig) -> Splits:
    """The dataset, with its encoding, and each split `Packed`."""
    data = _complete_data(data)
    with seeded(data.split):  # a dataset may draw at random, and must not change on resuming
        splits = open_splits(data.name, data.root, data.split, data.model_extra or {}, data.target)
    parts: dict[str, Any] = {name: Packed.of(getattr(splits, name)) for name in PARTS}
    for name, part in parts.items():
        if not {"x", "edge_index", "y"} <= set(part.tensors):
            raise ValueError(
                f"Expected graphs with x, edge_index and y in the {name} split of {data.name}, "
                f"got {', '.join(part.tensors) or 'none'}. Use more data, or another data.split."
            )
        if data.encoding is not None and data.encoding_steps is not None:
            parts[name] = with_encoding(part, data.encoding, data.encoding_steps)
    return replace(splits, **parts)


def fingerprint(splits: Splits) -> str:
    """A hash of all that training reads, except `pos`, which stored runs did not hash."""
    packs = [Packed.of(getattr(splits, name)) for name in PARTS]
    entries = [entry for pack in packs for entry in (*pack.tensors.items(), *pack.bounds.items())]
    tensors = [tensor for key, tensor in entries if key != "pos"]
    return digest(*map(cache(digest), tensors))  # the splits of one graph share most tensors


def build_model(model: ModelConfig) -> IMMPNN:
    """The untrained model of a completed config."""
    return IMMPNN(**model.model_dump(exclude={"budget"}))


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def complete(config: Config, splits: Splits) -> Config:
    """`config` with all that it leaves to the data filled in. A second time changes nothing."""
    return complete_with_reason(config, splits)[0]


def complete_with_reason(config: Config, splits: Splits) -> tuple[Config, str | None]:
    """The same, and with `model.scales=auto` the reason for the number."""
    data, train = _complete_data(config.data), _complete_training(config.train, splits)
    model, reason = _fit_to_data(config.model, data, train, splits), None
    if model.scales == "auto":
        from immpnn.analysis.scales import suggest_scales

        scales, reason = suggest_scales(splits.train, model.num_layers, model.coarsener)
        model = model.model_copy(update={"scales": scales})
    if model.scales == 0:  # the plain baseline of a pyramid has its highest width
        model = model.model_copy(update={"hidden_channels": _widest(model)})
    if model.budget is not None and (model.scales or model.budget != "plain"):
        budget = model.budget
        if budget == "plain":
            budget = parameters_of(model, scales=0, hidden_channels=_widest(model))
        model = _within(model.model_copy(update={"budget": budget}), budget)
    return config.model_copy(update={"data": data, "model": model, "train": train}), reason


def _widest(model: ModelConfig) -> int:
    widths = model.hidden_channels
    return max(widths) if isinstance(widths, list) else widths


def _within(model: ModelConfig, budget: int) -> ModelConfig:
    """The widest model within `budget`. The widths of a list keep their proportions."""
    given = model.hidden_channels

    def scaled(width: int) -> int | list[int]:
        if not isinstance(given, list):
            return width
        return [max(round(each * width / max(given)), 1) for each in given]

    found = scaled(
        widest(budget, lambda width: parameters_of(model, hidden_channels=scaled(width)))
    )
    fitted = model.model_copy(update={"hidden_channels": found})
    # Rounding changes the proportions a little, and completing a config again must change nothing.
    return fitted if found == given or isinstance(found, int) else _within(fitted, budget)


def parameters_of(model: ModelConfig, **changes: Any) -> int:
    """Counted on a model that is built without drawing from the global generator."""
    with seeded(0):
        return count_parameters(build_model(model.model_copy(update=changes)))


def _complete_data(data: DataConfig) -> DataConfig:
    """Paths become absolute. Defaults are spelt out, so that no later release changes them."""
    known, given = dataset_options(data.name), data.model_extra or {}
    if not any(option.kind is option.VAR_KEYWORD for option in known.values()):
        for key in given:
            check_choice("data key", key, [*DataConfig.model_fields, *known])
    options = {"root": data.root.expanduser().absolute()}
    for key, option in known.items():
        value = given.get(key, option.default)
        if Path in (option.annotation, *get_args(option.annotation)) and isinstance(value, str):
            options[key] = Path(value).expanduser().absolute()
        elif key not in DataConfig.model_fields and isinstance(value, str | int | float):
            options[key] = value  # type: ignore[assignment]
    steps = data.encoding and (data.encoding_steps or ENCODINGS[data.encoding].steps)
    return data.model_copy(update={**options, "encoding_steps": steps})


def _complete_training(train: TrainConfig, splits: Splits) -> TrainConfig:
    target, losses = splits.target, LOSSES[splits.target]
    metrics = ERRORS if target == "regression" else SCORES
    metric = check_choice(f"{target} metric", train.metric or splits.metric, metrics)
    usual = "mse" if metric == "rmse" else next(iter(losses))
    loss = check_choice(f"{target} loss", train.loss or usual, losses)
    check_labels(splits, metric)
    if train.parts is not None and (len(splits.train) > 1 or splits.level == "graph"):
        raise ValueError(
            f"Expected one graph with node labels for train.parts, got {len(splits.train)} graphs. "
            "Use train.batch_size."
        )
    return train.model_copy(update={"metric": metric, "loss": loss})


def _fit_to_data(
    model: ModelConfig, data: DataConfig, train: TrainConfig, splits: Splits
) -> ModelConfig:
    widths = {"in_channels": splits.train[0].num_node_features, "out_channels": splits.outputs}
    for name, width in widths.items():
        if (given := getattr(model, name)) not in (None, width):
            raise ValueError(f"Expected model.{name}={width} for this data, got {given}. Omit it.")
    suggested = {"readout": "mean" if splits.level == "graph" else None, **splits.model}
    settings = {**suggested, **model.model_dump(exclude_unset=True), **widths}
    if (settings["readout"] is None) != (splits.level == "node"):
        wanted = "null" if splits.level == "node" else "mean, sum or max"
        raise ValueError(
            f"Expected model.readout={wanted}, since the labels are per {splits.level}, "
            f"got {settings['readout']}."
        )
    if settings.get("edge_dim") is None and "edge_encoder" not in model.model_fields_set:
        settings["edge_encoder"] = None
    if data.encoding is not None:
        given = settings.get("encoder")
        if isinstance(given, dict) and given.get("name") is None:  # as from model.encoder.size=8
            given = {**given, "name": data.encoding}
        encoder = _wrapped(data.encoding, given, suggested.get("encoder"))
        settings["encoder"] = {**encoder, "steps": data.encoding_steps}
    if splits.target == "regression" and train.rescale:
        settings["head"] = _wrapped("rescaled", settings.get("head"), suggested.get("head"))
    return ModelConfig(**settings)


def _wrapped(name: str, spec: Any, default: Any) -> dict[str, Any]:
    """The plug-in `name`, with `spec` as its base unless `spec` is that plug-in already."""
    if name_of(spec) != name:
        return {"name": name, "base": spec} if spec else {"name": name}
    return _wrapped(name, default, None) | (spec if isinstance(spec, dict) else {})

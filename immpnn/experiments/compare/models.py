"""The four models that a comparison derives from one recipe."""

from itertools import pairwise
from typing import Any

from immpnn.data import Splits
from immpnn.data.packed import Packed
from immpnn.experiments import build
from immpnn.experiments.config import Config, name_of
from immpnn.experiments.sources import flatten
from immpnn.experiments.sweep.runs import naming
from immpnn.hierarchy import build_hierarchy

MODELS = "multiscale", "plain", "deep", "blind"
BASELINES = "plain", "deep"

_SAMPLE = 8  # graphs on which the coarsener's pace is measured


def derive(recipe: Config, unscaled: Config, splits: Splits) -> dict[str, Config]:
    """The config of each of `MODELS`. `deep` still has the depth of `plain`.

    They are not completed, since the width of the inputs may depend on the split.

    Args:
        unscaled: The recipe as read with `model.scales=0`, so that its `when` rules have applied.
    """
    full, reason = build.complete_with_reason(recipe, splits)
    if full.model.scales == 0:
        raise ValueError(
            f"Expected a recipe with scales to compare, got model.scales={recipe.model.scales}. "
            f"{reason + ' ' if reason else ''}Add model.scales=3, or another number above 0: "
            "the comparison makes the plain networks itself."
        )
    _check_same_task(recipe, unscaled)
    parameters, widths = build.parameters_of(full.model), full.model.hidden_channels
    multiscale = changed(recipe, scales=full.model.scales)  # `auto` is decided once
    # Without residuals and a norm a deep network does not train, and would be beaten for that.
    norms = unscaled.model.norm, unscaled.model.scale_norm
    models = {
        "multiscale": multiscale,
        "plain": changed(unscaled, budget=full.model.budget or parameters),
        "deep": changed(
            unscaled,
            budget=None,
            hidden_channels=max(widths) if isinstance(widths, list) else widths,
            residual=True,
            norm=next((norm for norm in norms if name_of(norm) not in (None, "none")), "batch"),
        ),
        "blind": changed(multiscale, coarsener=_blind(full, splits)),
    }
    for name, config in models.items():
        with naming({"model": name}):
            build.parameters_of(build.complete(config, splits).model)
    return models


def changed(config: Config, **options: Any) -> Config:
    """`config` with other options for its model."""
    return config.model_copy(update={"model": config.model.model_copy(update=options)})


def _check_same_task(recipe: Config, unscaled: Config) -> None:
    ours, theirs = (flatten(config.model_dump()) for config in (recipe, unscaled))
    for key in ours | theirs:
        of_task = key.startswith("data.") and not key.startswith("data.encoding")
        if (of_task or key == "train.metric") and ours.get(key) != theirs.get(key):
            raise ValueError(
                f"Expected all models to have the same {key}, got {ours.get(key)} with scales and "
                f"{theirs.get(key)} without. Take it out of the 'when' rule, or give {key}=VALUE."
            )


def _blind(full: Config, splits: Splits) -> Any:
    """Random clusters that are about as large as the coarsener's, scale by scale."""
    graphs, model = Packed.of(splits.train), full.model
    nodes = [0] * (model.scales + 1)
    for number in range(min(len(graphs), _SAMPLE)):
        data = graphs[number]
        hierarchy = build_hierarchy(
            data.edge_index,
            len(data.x),
            model.scales,
            model.coarsener,
            edge_weight=data.edge_weight,
            pos=data.pos,
            x=data.x.float(),
        )
        nodes = [total + graph.num_nodes for total, graph in zip(nodes, hierarchy.graphs)]
    sizes = [max(2, round(fine / coarse)) for fine, coarse in pairwise(nodes)]
    specs = [{"name": "blind", "size": size} for size in sizes]
    return specs if len(set(sizes)) > 1 else specs[0]

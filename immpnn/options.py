"""The model's options, each written once. Constructors, configs and docs are derived from here."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from inspect import Parameter, signature
from typing import Any, Concatenate, Literal, ParamSpec, TypeAlias, TypeVar, get_args, get_origin

from immpnn.registry import Spec, check_choice, check_count, check_flag, check_rate, unknown

MAX_CHANNELS = 2**24
MAX_LAYERS = 10_000
MAX_SCALES = 64

P = ParamSpec("P")
T = TypeVar("T")
Self = TypeVar("Self")

Widths: TypeAlias = int | Sequence[int]
Reduction: TypeAlias = Literal["sum", "mean", "max"]
HierarchyBy: TypeAlias = Literal["structure", "numbering"]


def option(default: T, meaning: str, within: tuple[int, int] | None = None) -> T:
    """A field with its documentation and, for a whole number, its least and highest value."""
    return field(default=default, metadata={"meaning": meaning, "within": within})


@dataclass(frozen=True, kw_only=True)
class BlockOptions:
    """What surrounds the message passing of every layer."""

    norm: str | None = option(
        None,
        "`batch`, `layer`, `graph` (each graph by its own statistics) or `none`. "
        "Without it, each backbone keeps its published choice.",
    )
    act: str | Callable[..., Any] | None = option(
        "relu",
        "The activation: `relu`, `gelu`, `elu`, `silu`, `leaky_relu`, `prelu`, `tanh`, `none`, "
        "or a function or module.",
    )
    dropout: float = option(0.0, "The share of entries to drop in training, in the head too.")
    residual: bool = option(True, "Add each layer's input to its output.")
    root_weight: bool = option(
        False, "Add a linear map of each layer's input to its update, as tunedGNN does."
    )
    pre_norm: bool = option(False, "Normalise each layer's input rather than its update.")
    mlp: bool = option(
        False,
        "Replace the activation by `Lin(Act(Dropout(update)))`. With `pre_norm`, layer norm and "
        "GELU, this is the block of Platonov et al.",
    )
    feed_forward: bool = option(False, "Follow each layer with the two-layer sublayer of GNN+.")

    def __post_init__(self) -> None:
        for each in fields(self):
            vars(self)[each.name] = _checked(each, getattr(self, each.name))

    def of(self, kind: type) -> dict[str, Any]:
        """The values of those options that the base class `kind` has."""
        return {each.name: getattr(self, each.name) for each in fields(kind)}


@dataclass(frozen=True, kw_only=True)
class EngineOptions(BlockOptions):
    """How the hierarchy is drawn, and what runs on it."""

    scales: int = option(
        3, "The number of coarser graphs. With 0 this is the plain backbone.", (0, MAX_SCALES)
    )
    backbone: Spec = option("gcn", "The message-passing layer that runs on every scale.")
    coarsener: Spec | Sequence[Spec] = option(
        "graclus", "How nodes are grouped into clusters, or a list with one way per scale."
    )
    mixer: Spec = option("linear", "How neighbouring scales exchange features after a layer.")
    pooling: Spec = option("mean", "How features move from nodes to their cluster and back.")
    mix: bool = option(True, "Mix after each layer. Without it, the scales meet only in the head.")
    mix_last: bool = option(False, "Mix after the last layer too.")
    scale_norm: str | None = option(
        None, "`batch`, `layer` or `graph`: normalise each layer's output before the scales mix."
    )
    share_scales: bool = option(
        False, "All scales use the same weights, so the model can run with any number of them."
    )
    edge_dim: int | None = option(
        None,
        "The width of the edge features, which it switches on. Without any, a backbone that needs "
        "them gets one learnt constant.",
        (1, MAX_CHANNELS),
    )
    edge_reduce: Reduction = option("sum", "How the encoded features of merged edges combine.")
    edge_dropout: float = option(
        0.0, "The share of edges that each layer leaves out in training, both directions together."
    )
    geometry: int | None = option(
        None,
        "The number of dimensions of `pos`. The edges of every scale then get their direction and "
        "length as features.",
        (1, 64),
    )
    scale_features: Spec | None = option(
        None, "Node features that are computed on each scale's own graph, such as cluster sizes."
    )
    freeze: bool = option(
        False, "Train on the one hierarchy that `eval()` uses, rather than a new one per call."
    )
    eval_hierarchies: int = option(
        1, "In `eval()`, average the output over this many hierarchies.", (1, 1024)
    )
    hierarchy_seed: int = option(0, "The seed of the first of them.", (0, 2**64 - 1))
    hierarchy_by: HierarchyBy = option(
        "structure",
        "Whether the hierarchy of `eval()` follows the graph's `structure` or its node "
        "`numbering`. A state dict records it.",
    )
    pack: bool = option(
        True,
        "Run scales of equal width in one call, with their weights stacked. Without it, each scale "
        "has modules of its own, which is slower.",
    )
    checkpoint: bool = option(
        False, "Save memory by running the layers again in the backward pass."
    )


@dataclass(frozen=True, kw_only=True)
class ModelOptions(EngineOptions):
    """What comes before and after the engine."""

    readout: Reduction | None = option(
        None, "Combine each graph's nodes before the head, for one output row per graph."
    )
    encoder: Spec | None = option(
        None, "From node features to the first width: a plug-in or a module. By default `linear`."
    )
    edge_encoder: Spec | None = option(
        None, "The same for edge features. They are encoded before edges merge."
    )
    head: Spec | None = option(
        None, "From the concatenated scales to the output: a plug-in or a module. By default `mlp`."
    )


def choices_of(kind: Any) -> tuple[str, ...]:
    """The words that a `Literal`, or an optional one, allows."""
    literals = (each for each in (kind, *get_args(kind)) if get_origin(each) is Literal)
    return get_args(next(literals, None))


def is_plugin(option: Field[Any]) -> bool:
    """Whether an option takes a plug-in, in any of its forms."""
    return set(get_args(option.type)) >= set(get_args(Spec))


def _checked(option: Field[Any], value: Any) -> Any:
    if value is None and option.default is None:
        return None
    if option.type is bool:
        return check_flag(option.name, value)
    if option.type is float:
        return check_rate(option.name, value)
    if within := option.metadata.get("within"):
        return check_count(option.name, value, *within)
    choices = choices_of(option.type)
    return check_choice(option.name, value, choices) if choices else value


def takes(
    arguments: Callable[P, T],
) -> Callable[[Callable[[Self, T], None]], Callable[Concatenate[Self, P], None]]:
    """Give `__init__(self, options)` the parameters of the dataclass `arguments`.

    `help()` and type checkers see them as if they were written out.
    """

    def decorate(build: Callable[[Self, T], None]) -> Callable[Concatenate[Self, P], None]:
        def __init__(self: Self, /, *args: P.args, **kwargs: P.kwargs) -> None:
            for name in kwargs.keys() - parameters.keys():
                raise TypeError(unknown("argument", name, parameters))
            build(self, arguments(*args, **kwargs))

        own, parameters = (
            Parameter("self", Parameter.POSITIONAL_ONLY),
            signature(arguments).parameters,
        )
        vars(__init__)["__signature__"] = signature(build).replace(
            parameters=[own, *parameters.values()]
        )
        documented = (f for f in fields(arguments) if f.default is not MISSING)  # type: ignore[arg-type]
        lines = (f"\n    {each.name}: {each.metadata['meaning']}" for each in documented)
        __init__.__doc__, __init__.__qualname__ = "Args:" + "".join(lines), build.__qualname__
        return __init__

    return decorate

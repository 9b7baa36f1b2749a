"""Where settings come from: presets, YAML files and dotted overrides."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, get_args

from immpnn.experiments.config import Config, ModelConfig, name_of, validate
from immpnn.experiments.yamls import parse, read_keys
from immpnn.options import ModelOptions, is_plugin
from immpnn.registry import unknown

PRESETS = Path(__file__).parent / "presets"

Settings = dict[str, Any]

_TEXT_KEYS = ("out", "data.root", "data.name")  # `out=007` is a folder, not the number 7
_PLUGIN_KEYS = [option.name for option in fields(ModelOptions) if is_plugin(option)]


class Layer(NamedTuple):
    """Keys to set, if the settings as a whole meet `condition`. Later layers win."""

    keys: Mapping[str, Any]
    condition: Mapping[str, Any] = {}


def load_config(source: str | Path, overrides: Iterable[str] = ()) -> Config:
    """The config of a preset, YAML file or dataset, changed by overrides like `"model.scales=0"`.

    >>> config = load_config("ring-transfer", ["model.coarsener=metis", "model.coarsener.size=4"])
    >>> config.model.coarsener
    {'name': 'metis', 'size': 4}
    """
    layers, texts = read_layers(str(source), Path()), list(map(_split, overrides))
    named = [Layer({key: text}) for key, text in texts if key.lower() == "data.name"]
    dataset = _merge([*layers, *named]).get("data", {}).get("name")
    return resolve(layers + [Layer({key: _value(key, text, dataset)}) for key, text in texts])


def resolve(layers: list[Layer]) -> Config:
    """Conditions are tested on what the layers without one give."""
    plain = validate(_merge(layer for layer in layers if not layer.condition))
    return validate(_merge(layer for layer in layers if _holds(layer.condition, plain)))


def parse_overrides(overrides: Iterable[str]) -> Settings:
    """`KEY=VALUE` texts as a mapping, with each value read as YAML."""
    return {key: _value(key, text) for key, text in map(_split, overrides)}


def presets() -> dict[str, str]:
    """The name and description of each preset."""
    paths = sorted(PRESETS.glob("*.yaml"))
    return {p.stem: p.read_text("utf-8").partition("\n")[0].removeprefix("# ") for p in paths}


def read_layers(source: str, folder: Path, seen: tuple[Path, ...] = ()) -> list[Layer]:
    """The layers of a preset, of a file in `folder` or of a dataset's name, bases first."""
    name = source.lower().replace("_", "-")
    path = PRESETS / f"{name}.yaml" if name in presets() else folder / Path(source).expanduser()
    if not path.is_file():
        from immpnn.data import DATASETS

        if source.lower() in DATASETS.names() or (":" in source and path.suffix != ".yaml"):
            return [Layer({"data.name": source})]
        known = {*presets(), *DATASETS.names()}
        raise ValueError(f"There is no file {path}. {unknown('preset or dataset', source, known)}")
    if path.resolve() in seen:
        raise ValueError(f"{path} is its own base. Expected 'base' to name another config.")
    own = read_keys(path, example="'data:' and 'model:'")
    if path.with_name("data.json").exists():
        from immpnn.data.files.migration import with_its_defaults

        own = with_its_defaults(own, path)
    base, rules = own.pop("base", None), own.pop("when", None) or []
    bases = read_layers(str(base), path.parent, (*seen, path.resolve())) if base else []
    match rules:
        case [*rules] if all(map(_is_rule, rules)):
            return [*bases, Layer(own), *(Layer(rule["set"], rule["if"]) for rule in rules)]
    raise ValueError(
        f"Expected 'when' in {path} to list rules such as "
        f"{{if: {{model.scales: 0}}, set: {{model.dropout: 0.5}}}}, got {rules!r:.200}."
    )


def _is_rule(rule: Any) -> bool:
    named = isinstance(rule, dict) and set(rule) == {"if", "set"}
    return named and all(isinstance(part, dict) for part in rule.values())


def _holds(condition: Mapping[str, Any], config: Config) -> bool:
    """Each key has the given value, or one of a list. A plug-in goes by its name."""
    settings = flatten(config.model_dump()) if condition else {}
    for key, wanted in condition.items():
        if key not in settings and not str(key).startswith("data."):
            raise ValueError(unknown("key", key, settings))
        choices = wanted if isinstance(wanted, list) else [wanted]
        if name_of(settings.get(key)) not in map(name_of, choices):
            return False
    return True


def flatten(settings: Mapping[str, Any]) -> Settings:
    """Sections as dotted keys.

    >>> flatten({"seed": 1, "model": {"backbone": {"name": "gat"}}})
    {'seed': 1, 'model.backbone': {'name': 'gat'}}
    """
    flat: Settings = {}
    for key, value in settings.items():
        if str(key).lower() in ("data", "model", "train") and isinstance(value, dict | None):
            flat |= {f"{key}.{name}": inner for name, inner in (value or {}).items()}
        else:
            flat[str(key)] = value
    return flat


def _merge(layers: Iterable[Layer]) -> Settings:
    settings: Settings = {}
    for layer in layers:
        keys = {normal_key(key): value for key, value in flatten(layer.keys).items()}
        model = settings.get("model")
        if "model.hidden_channels" in keys and model and model.get("budget") != "plain":
            model.pop("budget", None)  # it would overrule the later word
        for key, value in keys.items():
            _assign(settings, key.split("."), deepcopy(value))
    return settings


def normal_key(key: object) -> str:
    """Our keys go in any letter case. Those of a plug-in's options are its own."""
    parts = str(key).split(".")
    return ".".join([part.lower() for part in parts[:2]] + parts[2:])


def _assign(settings: Settings, path: list[str], value: Any) -> None:
    """Set one key. Naming the plug-in that is already there keeps its options."""
    if len(path) == 1 and path[0] in ("data", "model", "train"):
        raise ValueError(f"Expected keys under {path[0]!r}, as in {path[0]}.KEY, got {value!r}.")
    *sections, last = path
    for key in sections:
        old = settings.get(key)
        if not isinstance(old, dict):
            plugin = key in _PLUGIN_KEYS
            settings[key] = {"name": old or getattr(ModelConfig(), key)} if plugin else {}
        settings = settings[key]
    same = isinstance(value, str) and name_of(settings.get(last)) == name_of(value)
    if not (last in _PLUGIN_KEYS and same):
        settings[last] = value


def _split(override: str) -> tuple[str, str]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not key or not equals:
        raise ValueError(f"Expected KEY=VALUE, such as model.scales=2, got {override!r}.")
    return key, text


def _value(key: str, text: str, dataset: object = None) -> Any:
    """`text` as YAML, unless the key takes text."""
    section, _, option = normal_key(key).partition(".")
    takes_text = normal_key(key) in _TEXT_KEYS
    if section == "data" and isinstance(dataset, str) and text[:1] not in "[{" and text != "null":
        from immpnn.data.opening import dataset_options

        if parameter := dataset_options(dataset).get(option):
            kinds = {parameter.annotation, *get_args(parameter.annotation)}
            takes_text |= bool(kinds & {str, Path}) and not kinds & {int, float, bool}
    return text if takes_text else parse(text, f"The value of {key}")

"""Reading the YAML that users write."""

import re
from pathlib import Path
from typing import Any

import yaml

MAX_BYTES = 2**20
MAX_ALIASES = 20  # more could expand a small file to any size


def read_keys(path: Path, example: str) -> dict[str, Any]:
    """The mapping in a file, with the sections of its top keys in lower case."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"Expected a config of at most {MAX_BYTES:,} bytes, but {path} is larger.")
    found = parse(path.read_bytes(), str(path))
    if not isinstance(found, dict):
        raise ValueError(f"Expected {path} to hold keys such as {example}, got {found!r:.80}.")
    keys = {}
    for key, value in found.items():
        section, dot, rest = str(key).partition(".")
        keys[section.lower() + dot + rest] = value
    if format_of(path) == 1 and isinstance(keys.get("model"), dict):
        keys["model"].setdefault("hierarchy_by", "numbering")  # the only way that it had
    return keys


def format_of(path: Path) -> int | None:
    """The format of the run that wrote this config, if one did."""
    header = re.match(rb"# immpnn run, format (\d{1,9})", path.read_bytes())
    return header and int(header[1])


def parse(text: str | bytes, where: str) -> Any:
    try:
        if sum(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)) > MAX_ALIASES:
            raise yaml.YAMLError(f"expected at most {MAX_ALIASES} aliases")
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{where} is not valid YAML: {error}") from None


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value).lower() in seen:
                problem = f"the key {key.value!r} is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value).lower())
        return super().construct_mapping(node, deep)

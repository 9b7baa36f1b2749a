"""`immpnn inspect`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from immpnn.cli.terminal import Overrides, Traceback, explained

if TYPE_CHECKING:
    from immpnn.experiments.config import ModelConfig

Out = Annotated[
    Path | None,
    typer.Option("--out", "-o", help="The picture: .png, .pdf or .svg. Default: a new file here."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace that file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and draw only with --out.")]

_COLUMNS = "id_column", "source_column", "target_column", "weight_column"
_READING = *_COLUMNS, "weighted", "header", "short_rows", "allow_unlisted"


def inspect(
    source: Annotated[
        str, typer.Argument(metavar="GRAPH|PRESET|DATASET", help="A graph file, or as for train.")
    ],
    overrides: Overrides = None,
    scales: Annotated[str | None, typer.Option(help="Short for model.scales=N or auto.")] = None,
    coarsener: Annotated[
        list[str] | None, typer.Option(help="Short for model.coarsener=NAME. Repeat to compare.")
    ] = None,
    nodes: Annotated[Path | None, typer.Option(help="The node file that goes with GRAPH.")] = None,
    around: Annotated[int | None, typer.Option(help="The node to zoom in on, from 0.")] = None,
    as_json: Json = False,
    out: Out = None,
    overwrite: Overwrite = False,
    traceback: Traceback = False,
) -> None:
    """Report and draw what a coarsener makes of a graph, scale by scale."""
    from immpnn import analysis
    from immpnn.analysis.saving import Picture
    from immpnn.analysis.scales import MAX_GRAPHS
    from immpnn.analysis.structure import sample_graphs
    from immpnn.experiments.config import name_of

    with explained(traceback):
        name = f"inspect-{Path(source).name.partition('.')[0]}"
        picture = Picture(out, name, overwrite) if out or not as_json else None
        common = [*(overrides or []), *([] if scales is None else [f"model.scales={scales}"])]
        variants = [[*common, f"model.coarsener={each}"] for each in coarsener or []] or [common]
        graphs, models = _read(source, nodes, variants)
        data, hierarchies = sample_graphs(graphs, MAX_GRAPHS), {}
        if len(graphs) > 1:
            print(f"{data.num_graphs:,} of {len(graphs):,} training graphs", file=sys.stderr)
        for title, model in zip(coarsener or [str(name_of(models[0].coarsener))], models):
            suggested = None
            if model.scales == "auto" or not as_json:
                suggested = analysis.suggest_scales(data, model.num_layers, model.coarsener)
            depth: Any = suggested.scales if suggested and model.scales == "auto" else model.scales
            report = analysis.hierarchy_report(data, depth, model.coarsener, model.hierarchy_seed)
            hierarchies[title] = report.hierarchy
            if suggested and not as_json:
                print(f"{title}\n{report}\nTry scales={suggested.scales}. {suggested.reason}\n")
            else:
                sizes = {k: [getattr(row, k) for row in report.scales] for k in ("nodes", "edges")}
                print(json.dumps(sizes))
        if picture:
            figure, pos = picture.figure, getattr(data, "pos", None)
            columns = 1 + max(each.scales for each in hierarchies.values())
            figure.set_size_inches(3 * columns, 3.3 * len(hierarchies))  # dots are sized to it
            analysis.plot_hierarchies(hierarchies, pos=pos, axes=figure, around=around)
            print(f"Wrote {picture.save()}", file=sys.stderr)


def is_graph_file(source: str) -> bool:
    path = Path(source).expanduser()
    return path.is_file() and path.suffix.lower() not in (".yaml", ".yml")


def _read(
    source: str, nodes: Path | None, variants: list[list[str]]
) -> tuple[Any, list["ModelConfig"]]:
    """The graphs, and the model's settings under each list of overrides."""
    from immpnn.experiments.sources import Layer, load_config, normal_key, parse_overrides, resolve

    if is_graph_file(source):
        from immpnn.data.files import read_graph
        from immpnn.registry import check_options

        given = [{normal_key(k): v for k, v in parse_overrides(each).items()} for each in variants]
        reading = {name: given[0].get(f"data.{name}") for name in _READING}
        for key in given[0]:
            if not key.startswith("model.") and key not in (f"data.{name}" for name in _READING):
                raise ValueError(
                    "Expected only model.* keys with a graph file, or those under data that say "
                    f"how to read it ({', '.join(_READING)}), got {key!r}."
                )
        models = [resolve([Layer({"data.name": source}), Layer(keys)]).model for keys in given]
        options = {
            name: str(value) if name.endswith("_column") else value
            for name, value in reading.items()
            if value is not None
        }
        graph = read_graph(source, nodes, **check_options("A graph file", read_graph, 2, options))
        print(f"{source}: {graph.describe()}", *graph.notes, sep="\n", file=sys.stderr)
        return [graph], models

    configs = [load_config(source, each) for each in variants]
    if nodes is not None:
        raise ValueError(f"Expected a graph file with --nodes, got {source!r}. Leave --nodes out.")
    from immpnn.experiments.build import complete, load_splits

    splits = load_splits(configs[0].data)
    return splits.train, [complete(config, splits).model for config in configs]

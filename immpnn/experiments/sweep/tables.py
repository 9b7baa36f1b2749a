"""The results as CSV, Markdown and LaTeX."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import fmean, stdev
from typing import Any

from immpnn.data.spreadsheet import as_text
from immpnn.experiments.sweep.plan import Cell, folder_name
from immpnn.experiments.sweep.summary import Row

Entries = Callable[[Callable[[str], str], str], list[list[str]]]
"""From a format's way to escape text and its template for bold, to the header and the rows."""

_RESULT = "metric", "val", "test", "parameters", "best_epoch", "seconds"
_LATEX = str.maketrans(
    {symbol: rf"\{symbol}" for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
    | {"[": "{[}", "*": "{*}", "±": r"$\pm$"}  # after a line break, [ and * are its arguments
)


def per_run(
    cells: Sequence[Cell], results: Sequence[Mapping[str, Any] | None], errors: Mapping[int, str]
) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(map(as_text, [*cells[0], *_RESULT, "status", "run", "error"]))
    for number, (cell, result) in enumerate(zip(cells, results)):
        status = "finished" if result else "failed" if number in errors else "unfinished"
        scores = [result[name] if result else "" for name in _RESULT]
        row = [*cell.values(), *scores, status, folder_name(cell), errors.get(number, "")]
        writer.writerow(as_text(str(value)) for value in row)
    return text.getvalue()


def markdown(rows: Sequence[Row]) -> str:
    return as_markdown(partial(entries, rows))


def latex(rows: Sequence[Row]) -> str:
    return as_latex(partial(entries, rows), len(rows[0].cell))


def as_markdown(table: Entries) -> str:
    head, *body = table(escape_markdown, "**{}**")
    lines = [head, ["---"] * len(head), *body]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def escape_markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return escaped.replace("\n", " ")


def as_latex(table: Entries, labels: int) -> str:
    """A `tabular`, which needs no package. Its first `labels` columns are flush left."""
    cells = table(lambda text: text.translate(_LATEX), r"\textbf{{{}}}")
    head, *body = (" & ".join(line) + r" \\" for line in cells)
    columns = ("l" * labels).ljust(len(cells[0]), "r")
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def entries(rows: Sequence[Row], escape: Callable[[str], str], bold: str) -> list[list[str]]:
    """The header and the rows. The best validation score is put into the template `bold`."""
    metrics = {metric for row in rows for metric in row.values("metric")}
    shared = f" {min(metrics)}" if len(metrics) == 1 else ""
    table = []
    for row in rows:
        line = dict(row.cell)
        if len(metrics) > 1:
            line["metric"] = "".join(row.values("metric")[:1])
        line["parameters"] = f"{max(row.values('parameters')):,}" if row.runs else ""
        line["runs"] = str(len(row.runs))
        line |= {f"{part}{shared}": mean_and_spread(row.values(part)) for part in ("val", "test")}
        if any(other.baseline for other in rows):
            line["test vs baseline"] = (
                "baseline" if row.baseline else mean_and_spread(row.gains, "+")
            )
        line = {escape(name): escape(text) for name, text in line.items()}
        if row.best:
            line[f"val{shared}"] = bold.format(line[f"val{shared}"])
        table.append(list(line.values()))
    return [list(line), *table]


def mean_and_spread(values: Sequence[float], sign: str = "") -> str:
    """The mean ± the sample standard deviation, as far as there are values for them.

    >>> mean_and_spread([0.5, 0.7]), mean_and_spread([0.25], "+")
    ('0.6000 ± 0.1414', '+0.2500')
    """
    mean = f"{fmean(values):{sign}.4f}" if values else ""
    return f"{mean} ± {stdev(values):.4f}" if len(values) > 1 else mean

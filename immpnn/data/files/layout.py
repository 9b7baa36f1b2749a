"""Where the table is in a text: its separator, and the titles and comments around it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from clevercsv import Sniffer

from immpnn.data.files.words import NUMBER, fold

SAMPLE = 200  # lines from which the layout is judged
MAX_TITLE = 30  # lines above the header, apart from comments

# "#tag" may be a name. Quoted cells are matched so that what they hold is passed over.
_COMMENT = r"\n *(?:[#%]+(?:[ \t\-=*][^\n]*)?|[#%]{2}[^\n]*|```\w*)(?=\n|\Z)"
_QUOTED = r'(?<=[,;|\t \n])("[^"]*(?:""[^"]*)*")'
_MARKS = {"\t": r"[^,]\t", ";": ";", "|": r"\|", ",": r"\D,\S"}  # where they look like separators


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]


def without_comments(text: str) -> str:
    """The text with each comment line left blank."""
    text = "\n" + text
    if re.search(_COMMENT, text):
        pattern = f"{_COMMENT}|{_QUOTED}" if '"' in text else _COMMENT
        text = re.sub(pattern, lambda found: found[0] if found.lastindex else "\n", text)
    return text[1:]


def find_separator(path: Path, text: str, names: set[str]) -> str:
    """The mark between a header's folded `names`, or else CleverCSV's choice.

    The separator `" "` stands for any run of white space.
    """
    lines = [found[0][:2000] for found in islice(re.finditer(r".*\w.*", text), SAMPLE)]
    for line, mark in product(lines[:1], "\t;|, "):
        sentence = mark == " " and len(line.split()) != len(lines[-1].split())
        if not sentence and len(names.intersection(map(fold, line.split(mark)))) > 1:
            return mark
    # CleverCSV would split "Doe, J;Li, M" and "1 2 0,5" at their commas.
    sample, bare = "\n".join(lines) + "\n", [re.sub(r'"[^"]*"', "x", line) for line in lines]
    marks = [mark for mark, sign in _MARKS.items() if all(re.search(sign, line) for line in bare)]
    for mark in ";|" + "," * ("," in marks):
        if "\t" not in marks and _may_lie_in_names(mark, bare, names):
            marks = [mark, " "]
    if lines and len(marks) > 1 and "\t" not in marks:
        raise ValueError(
            f"{path}: cannot tell whether {marks[0]!r} or {marks[1]!r} separates the cells, since "
            "every line has both. Add a header, or put quotes around the cells."
        )
    spaced = not re.search(r"\D,|,\D", sample) and all(re.search(r"\s[\d,]+$", s) for s in lines)
    dialect = Sniffer().sniff(sample, delimiters=marks[:1] or list("\t;| " + "," * (not spaced)))
    return (dialect and dialect.delimiter) or (marks or [","])[0]


def _may_lie_in_names(mark: str, lines: list[str], names: set[str]) -> bool:
    """Whether the lines are like `a;b c;d`, with no header that has one of the `names`."""
    marked, word = [line for line in lines if mark in line], rf"[^\s{mark}]+[{mark}]\S+"
    if 2 * len(marked) <= len(lines) or not all(re.match(f" *{word} +{word}", s) for s in marked):
        return False
    first, last = (set(map(fold, line.split(mark))) for line in (marked[0], marked[-1]))
    return not names & (first - last)


def rows_of(text: str, separator: str) -> Iterator[Row]:
    """The rows that have something in them."""
    lines = (found[0] for found in re.finditer(r".*\n?", text))
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    for cells in reader:
        if "".join(cells).strip():
            yield Row(line, [cell.strip() for cell in cells])
        line = reader.line_num + 1


def find_start(rows: list[Row], names: set[str]) -> tuple[int, int]:
    """Which row is the table's first, and how many of the folded `names` it has."""
    [(width, _)] = Counter(len(row.cells) for row in reversed(rows)).most_common(1)
    top = [row.cells for row in rows[:MAX_TITLE]]

    def fits(cells: list[str]) -> bool:
        full = len(cells) == width and sum(map(bool, cells)) >= min(2, width)
        return full or bool(NUMBER.fullmatch(cells[0]))

    def known(at: int) -> int:
        """A header's names do not come again among the nodes."""
        others = {cell for _, cells in rows if cells != top[at] for cell in cells[:2]}
        found = {fold(cell) for cell in top[at] if cell not in others} & names
        return len(found) if len(top[at]) >= width - 1 and len(top[at]) >= min(2, width) else 0

    first = next((at for at, cells in enumerate(top) if fits(cells)), 0)
    best = max(range(len(top)), key=known)
    clear = best <= first or (best == first + 1 and not all(top[first]))  # below group names
    if known(best) >= (1 if clear else 2):
        return best, known(best)
    return first, 0

"""Facts and tables as plain text or as HTML. Whatever a cell holds stays text in both."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest

WIDTH = 80
# A column is not squeezed below the first, nor below its longest word up to the second.
NARROWEST, LONGEST_WORD = 14, 40


@dataclass(frozen=True)
class Table:
    """With no `header`, each row is a label and a fact. `numeric` columns are set to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()
    note: str = ""


def sentence(text: str) -> Table:
    return Table((), [], note=text)


class DisplayMixin:
    """Shows itself in a terminal and in a notebook."""

    def _tables(self) -> list[Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._tables())

    def _repr_html_(self) -> str:
        return as_html(self._tables())


def printable(text: object) -> str:
    """Control characters are spelt out, so that they cannot steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(text))


def score_format(scores: Iterable[float | None]) -> str:
    """Enough digits to tell the scores apart, and never fewer than Kaggle shows."""
    import numpy as np

    known = np.unique([score for score in scores if score is not None and np.isfinite(score)])
    size = np.median(np.abs(known)) if len(known) else 0
    magnitude = int(np.floor(np.log10(size))) if size else -1
    if not -5 <= magnitude <= 11:
        return ".6e"
    fewest = max(2, 5 if 0 <= magnitude <= 1 else 4 - magnitude if magnitude < 0 else 6 - magnitude)
    told_apart = (digits for digits in range(fewest, fewest + 3) if len(np.unique(known.round(digits))) == len(known))
    return f".{next(told_apart, fewest + 2)}f"


def number(value: float | None, style: str) -> str:
    if value is None or math.isnan(value):
        return ""
    return format(value, style)


def wrapped(text: object, width: int = WIDTH, indent: str = "") -> list[str]:
    """Words stay whole, so that a path or a name can be copied. `indent` starts each line but the first."""
    line = printable(text)
    if len(line) <= width:
        return [line]
    # Nor is a command broken. `printable` has left no null character.
    glued = re.sub(rf"`[^`]{{1,{width - len(indent) - 4}}}`", lambda code: code[0].replace(" ", "\0"), line)
    lines = textwrap.wrap(glued, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines] or [""]


def as_text(tables: Iterable[Table]) -> str:
    """Within `WIDTH`, unless the names are too long for that."""
    blocks = ("\n".join(filter(None, [*_row_lines(table), *wrapped(table.note)])) for table in tables)
    return "\n\n".join(filter(None, blocks))


def _row_lines(table: Table) -> Iterator[str]:
    from rich.cells import cell_len

    if not table.rows:
        return
    rows = [list(map(printable, row)) for row in (table.header, *table.rows) if row]
    limits = _width_limits(list(zip_longest(*rows, fillvalue="")), table.numeric)
    lines = [line for row in rows for line in zip_longest(*map(wrapped, row, limits), fillvalue="")]
    widths = [max(map(cell_len, column)) for column in zip_longest(*lines, fillvalue="")]
    for line in lines:
        cells = []
        for place, cell in enumerate(line):
            gap = " " * (widths[place] - cell_len(cell))
            cells.append(gap + cell if place in table.numeric else cell + gap)
        yield "  ".join(cells).rstrip()


def _width_limits(columns: Sequence[Sequence[str]], numeric: Sequence[int]) -> list[int]:
    """The widest columns of text give way first."""
    widths = [max(map(len, column)) for column in columns]
    room = WIDTH - 2 * (len(columns) - 1)
    if sum(widths) <= room:
        return widths
    least = {}
    for place, column in enumerate(columns):
        if place not in numeric:
            longest = max((len(word) for cell in column for word in cell.split()), default=0)
            least[place] = max(NARROWEST, min(longest, LONGEST_WORD))
            widths[place] = min(widths[place], room)
    while sum(widths) > room and (able := [place for place in least if widths[place] > least[place]]):
        widths[max(able, key=widths.__getitem__)] -= 1
    return widths


def as_html(tables: Iterable[Table]) -> str:
    """No colours are set, so the page's or the notebook's theme shows through."""
    parts = []
    for table in tables:

        def row(cells: Sequence[str], heads: int, numeric: Sequence[int] = table.numeric) -> str:
            tags = ["th" if place < heads else "td" for place in range(len(cells))]
            sides = ["right" if place in numeric else "left" for place in range(len(cells))]
            shown = zip(tags, sides, (escape(printable(cell)) for cell in cells), strict=True)
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for tag, side, cell in shown)
                + "</tr>"
            )

        head = ""
        if table.header:
            head = f"<thead>{row(table.header, len(table.header))}</thead>"
        body = "".join(row(cells, 0 if table.header else 1) for cells in table.rows)
        parts += [f"<table>{head}<tbody>{body}</tbody></table>"] if table.rows else []
        parts += [f"<p>{escape(printable(table.note))}</p>"] if table.note else []
    # These classes stop Jupyter from reading text between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

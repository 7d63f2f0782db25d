"""Facts and tables as plain text or as HTML. Whatever a cell holds stays text in both."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest


@dataclass(frozen=True)
class Table:
    """With no `header`, each row is a label and a fact. `numeric` columns are set to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()
    note: str = ""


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
    return "" if value is None or math.isnan(value) else format(value, style)


def as_text(tables: Iterable[Table]) -> str:
    from rich.cells import cell_len

    def padded(cell: str, width: int, to_the_right: bool) -> str:
        gap = " " * (width - cell_len(cell))
        return gap + cell if to_the_right else cell + gap

    blocks = []
    for table in tables:
        rows = [list(map(printable, row)) for row in (table.header, *table.rows) if row and table.rows]
        widths = [max(map(cell_len, column)) for column in zip_longest(*rows, fillvalue="")]
        lines = [
            "  ".join(padded(cell, widths[place], place in table.numeric) for place, cell in enumerate(row)).rstrip()
            for row in rows
        ]
        blocks.append("\n".join([*lines, *filter(None, [printable(table.note)])]))
    return "\n\n".join(filter(None, blocks))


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

        head = f"<thead>{row(table.header, len(table.header))}</thead>" if table.header else ""
        body = "".join(row(cells, 0 if table.header else 1) for cells in table.rows)
        parts += [f"<table>{head}<tbody>{body}</tbody></table>"] if table.rows else []
        parts += [f"<p>{escape(printable(table.note))}</p>"] if table.note else []
    # These classes stop Jupyter from reading text between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

"""What the ledger and the final two look like."""

from __future__ import annotations

from typing import Any

import numpy as np

from kaggle_blend.errors import format_list, pluralize
from kaggle_blend.lazy import pd
from kaggle_blend.leaderboard.final import Choice
from kaggle_blend.leaderboard.sync import without_tag
from kaggle_blend.report.display import DisplayMixin, Table, number, score_format, sentence
from kaggle_blend.store.ledger.ledger import USUAL_PUBLIC_SHARE
from kaggle_blend.store.ledger.standings import MIN_ENTRIES_FOR_USUAL_GAP, Standings

MAX_TEXT_LENGTH, MAX_OTHERS = 48, 5


class FinalTwo(DisplayMixin, list[str]):
    """The names of the entries to select, the likelier first.

    `table` has every entry with a public score and no leak: its scores, its `chance` of the best private score among
    them, whether it is `selected` and for what `reason`, and the `file`, `date` and `message` that Kaggle lists.
    """

    def __init__(self, standings: Standings, choice: Choice, metric: str) -> None:
        entries, reasons = standings.entries, dict(zip(choice.places, choice.reasons, strict=True))
        super().__init__(entries[place].name for place in choice.places)
        table = pd.DataFrame({"name": [entry.name for entry in entries], "cv": standings.cv})
        table["public"] = [entry.public for entry in entries]
        table = table.assign(chance=choice.chances, selected=table.index.isin(choice.places))
        table["reason"] = [reasons.get(place, "") for place in table.index]
        for key in ("file", "date", "message"):
            table[key] = [getattr(entry, key) for entry in entries]
        by_chance = np.lexsort((standings.behind, -np.nan_to_num(choice.chances))).tolist()
        self.table = table.loc[list(dict.fromkeys(choice.places + by_chance))].reset_index(drop=True)
        picked = (entries[place] for place in choice.places)
        self._maybe_not_sent = [
            entry.name for entry in picked if not entry.ref and entry.source and not entry.source.recipe
        ]
        self._metric, self._assumption = metric, _assumption(standings)
        self._scale = _scale(standings)

    def _tables(self) -> list[Table]:
        shown, chosen = self.table[: len(self) + MAX_OTHERS], self.table[self.table["selected"]]
        style = score_format([*shown["cv"], *shown["public"]])
        rows = [
            (
                one.name,
                number(one.cv, style),
                number(one.public, style),
                number(one.chance, ".0%"),
                one.reason,
            )
            for one in shown.itertuples()
        ]
        odds = "The odds need two entries or models with OOF predictions, and your own metric if you have one."
        if chosen["chance"].notna().all():
            odds = (
                f"The chance is that of the best private score among your {pluralize(len(self.table), 'submission')}: "
                f"{chosen['chance'].sum():.0%} for the selection. {self._assumption}"
            )
        note = f"{odds.strip()} {self._scale}".strip()
        files = [(one.name, one.file or "not known", _when(one.date), one.message) for one in chosen.itertuples()]
        by_hand = "Next: select them on the competition's Submissions page. `export NAME` writes an entry's file again."
        if self._maybe_not_sent:
            by_hand += f" If you only recorded {format_list(self._maybe_not_sent)}, submit it first, with --force."
        return [
            sentence(f"Select {' and '.join(map(repr, self))}."),
            Table(("entry", f"CV {self._metric}", "public", "chance", "why"), rows, (1, 2, 3), note),
            Table(("entry", "file", "date (UTC)", "message"), files, note=by_hand),
        ]


def _when(date: str) -> str:
    return date[:16].replace("T", " ")


def _short(text: str) -> str:
    if len(text) <= MAX_TEXT_LENGTH:
        return text
    return text[: MAX_TEXT_LENGTH - 3] + "..."


def _scale(standings: Standings) -> str:
    if not standings.shown:
        return ""
    return f"The leaderboard shows {standings.shown} of our metric, and is compared on our scale."


def _assumption(standings: Standings) -> str:
    if not standings.share_is_assumed:
        return ""
    return f"{USUAL_PUBLIC_SHARE:.0%} of the test rows are taken to be public; `init --public-share` sets that."


def ledger_tables(
    frame: pd.DataFrame, standings: Standings, metric: str, most: int | None = None, with_dates: bool = False
) -> list[Table]:
    """The latest `most` entries. A terminal has no room for their dates."""
    if frame.empty:
        return [Table((), [], note="No submissions yet. Run `submit`, `record` or `submissions --sync`.")]
    shown = frame[-most:] if most else frame
    style = score_format(shown["public"].dropna() if shown["public"].notna().any() else shown["cv"])
    too_good = {entry.name for entry, is_so in zip(standings.entries, standings.cv_too_good, strict=True) if is_so}
    columns = {
        "entry": list(shown["name"]),
        f"CV {metric}": [number(score, style) for score in shown["cv"]],
        "public": [number(score, style) for score in shown["public"]],
        "private": [number(score, style) for score in shown["private"]],
        "behind the best (95%)": [_behind(row.behind, row.margin, style) for row in shown.itertuples()],
        "date (UTC)": [_when(date) for date in shown["date"] if with_dates],
        "what": [_what(row, row.name in too_good) for row in shown.itertuples()],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    numeric = [place for place, title in enumerate(columns) if title in (f"CV {metric}", "public", "private")]
    hidden = ""
    if len(shown) < len(frame):
        hidden = f"{len(frame) - len(shown):,} earlier not shown."
    return [
        _leader(frame, style),
        Table(list(columns), list(zip(*columns.values(), strict=True)), numeric, hidden),
        _reading(standings, style),
    ]


def _leader(frame: pd.DataFrame, style: str) -> Table:
    best = frame[frame["behind"] == 0]
    if best.empty:
        return sentence("")
    name, public = best.iloc[0][["name", "public"]]
    return sentence(f"{name!r} has the best public score of {pluralize(len(frame), 'submission')}: {public:{style}}.")


def _what(row: Any, cv_too_good: bool) -> str:
    description = _short(without_tag(row.message) or row.recipe or row.file)
    return "; ".join(filter(None, [_note(row, cv_too_good), description]))


def _behind(behind: float, margin: float, style: str) -> str:
    if np.isnan(behind) or not behind:
        if np.isnan(behind):
            return ""
        return "best"
    if np.isnan(margin):
        return number(behind, style)
    return f"{behind:{style}} ± {margin:{style}}: {'within noise' if behind <= margin else 'real'}"


def _note(row: Any, cv_too_good: bool) -> str:
    if row.surprise:
        return f"surprise: public is {'worse' if cv_too_good else 'better'} than CV says"
    if row.status == "scored":
        return ""
    return _short(": ".join(filter(None, [row.status, row.error])))


def _reading(standings: Standings, style: str) -> Table:
    lines = []
    if standings.shown:
        lines.append(("public", _scale(standings)))
    if standings.has_cv.sum() >= MIN_ENTRIES_FOR_USUAL_GAP:
        lines.append(("usual gap", f"{standings.usual_gap:+{style}} from CV to public"))
    if standings.cv_too_good.any():
        lines.append(("worse than CV says", "look for a leak, or for tuning on the validation rows"))
    if (standings.surprise & ~standings.cv_too_good).any():
        lines.append(("better than CV says", "it may fit the public rows, or gain more from averaging its folds"))
    if standings.noise:
        lines.append(("noise", f"that of about {standings.public_rows:,.0f} public rows. {_assumption(standings)}"))
    elif standings.entries[1:]:
        lines.append(("noise", "unknown: it takes real test rows, two entries or models with OOF, and the metric"))
    return Table((), lines)

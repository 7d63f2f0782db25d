"""The timed search's score against time, and whether more time is likely to pay."""

from dataclasses import dataclass
from typing import Any

from kaggle_blend.errors import pluralize
from kaggle_blend.report.display import number, score_format
from kaggle_blend.report.plot_data import BLUE, GREY, ORANGE, finish, label_text
from kaggle_blend.store.search_history import SearchHistory, TrialRecord

# The share of the loss that the last third of the time must have taken off.
WORTHWHILE_GAIN = 0.002
FEWEST_LATE_TRIALS = 2


@dataclass(frozen=True)
class SearchCourse:
    """`trials` are those that were judged, in order of time. The saved ones have the blend's score."""

    trials: list[TrialRecord]
    metric: str

    @classmethod
    def of(cls, history: SearchHistory, metric: str) -> "SearchCourse":
        judged = [trial for trial in history.trials if trial.verdict in ("saved", "no gain")]
        return cls(sorted(judged, key=lambda trial: trial.elapsed), metric)

    @property
    def saved(self) -> list[TrialRecord]:
        return [trial for trial in self.trials if trial.score is not None]

    @property
    def _last_third_starts(self) -> float:
        return self.trials[-1].elapsed * 2 / 3

    @property
    def _late(self) -> list[TrialRecord]:
        return [trial for trial in self.trials[1:] if trial.elapsed > self._last_third_starts]

    @property
    def _late_gain(self) -> float:
        return sum(trial.gain for trial in self._late if trial.verdict == "saved")

    @property
    def has_levelled_off(self) -> bool:
        return self._late_gain < WORTHWHILE_GAIN and len(self._late) >= FEWEST_LATE_TRIALS

    @property
    def effort(self) -> str:
        return f"{self.trials[-1].elapsed:,.0f} s and {pluralize(len(self.trials), 'trial')}"

    @property
    def outlook(self) -> str:
        if self.has_levelled_off:
            return "Its last third gained next to nothing, so new features are likelier to pay than more time."
        if self._late_gain < WORTHWHILE_GAIN:
            return "Too few ended in its last third to tell whether more time would pay."
        return f"Its last third still took {self._late_gain:.1%} off the loss, so more time is likely to pay."

    def __str__(self) -> str:
        score = number(self.saved[-1].score, score_format([self.saved[-1].score]))
        return f"The search reached {self.metric} {score} in {self.effort}. {self.outlook}"

    def draw(self, ax: Any) -> None:
        times, scores = [trial.elapsed for trial in self.saved], [trial.score for trial in self.saved]
        end = self.trials[-1].elapsed
        ax.axvspan(self._last_third_starts, end, color=GREY, alpha=0.12, linewidth=0, label="last third")
        ax.step([*times, end], [*scores, scores[-1]], where="post", color=BLUE, label="the blend")
        ax.plot(times, scores, "o", color=ORANGE, markersize=4, label="a model joins")
        ax.set_xlim(left=0)
        ax.ticklabel_format(axis="y", useOffset=False)
        ax.legend(frameon=False)
        finish(ax, "The search's course", "seconds of searching", label_text(self.metric))

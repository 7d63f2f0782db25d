"""A fitted blend's parts, and the places that one can come from: arrays, a competition or a file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kaggle_blend.blending.evaluation import Evaluation
from kaggle_blend.blending.predictor import Predictor
from kaggle_blend.catalog.output_paths import output_path
from kaggle_blend.ensemble.decision import Decision
from kaggle_blend.errors import BlendError
from kaggle_blend.findings import Finding
from kaggle_blend.io.files import expanded
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.submission.layouts import SubmissionRows

_NO_ROWS = "This blend's file lacks the submission's ids. Load it with artifacts=, or pass test= and ids=."
_IDS_ALONE = "ids= was given without test=. Pass the predictions for those rows too, or leave ids= out."
_NO_OOF = (
    "This blend holds submissions that have no OOF predictions, so it has no CV score, and cannot be saved, plotted or "
    "applied to other rows. Write it with to_csv; `record` or `submit` then keeps it in the ledger."
)


def _no_fold_tests() -> np.ndarray:
    raise BlendError("This blend lacks each fold's test predictions. Blend models that have keep_folds=True.")


@dataclass(frozen=True)
class TestPredictions:
    """In file order: `output` is before the decision rule, and `values` are as a model would give them.

    `by_fold` works out each fold's own values, or says why it cannot.
    """

    output: np.ndarray
    values: np.ndarray
    by_fold: Callable[[], np.ndarray] = _no_fold_tests


@dataclass(frozen=True, kw_only=True)
class Origin:
    """A blend of arrays, which has no competition. `data` is the competition, where one is at hand."""

    data: CompetitionData | None = None
    findings: Sequence[Finding] = ()
    test: TestPredictions | None = None
    mixed_files: Sequence[Path] = ()
    why_no_test: str = "This blend holds no test predictions. Pass test= and ids= for the rows to submit."

    def submission_format(self) -> SubmissionFormat:
        raise BlendError("A blend of arrays knows no submission format. Use predict, or make it with comp.blend().")

    def submission_rows(self, ids: object) -> SubmissionRows:
        """Those of its own test predictions. `ids` is what the user gave, though these rows need none."""
        raise BlendError(self.why_no_test)

    def output_path(self, path: str | Path, ids: object = None) -> Path:
        return output_path(path, self.data, self._inputs(expanded(path), ids))

    def _inputs(self, path: Path, ids: object) -> dict[Path, str]:
        given = {}
        if isinstance(ids, str | Path):
            given = {expanded(ids): "the file given as ids="}
        return given | dict.fromkeys(self.mixed_files, "one of the files that this blend mixes")


@dataclass(frozen=True, kw_only=True)
class CompetitionOrigin(Origin):
    """`parents` has each input's digest."""

    data: CompetitionData = field()
    parents: Mapping[str, str]
    why_not_saved: str | None = None

    def submission_format(self) -> SubmissionFormat:
        return self.data.manifest.submission_format

    def submission_rows(self, ids: object) -> SubmissionRows:
        if ids is not None:
            raise BlendError(_IDS_ALONE)
        return self.data.artifacts.submission_rows


@dataclass(frozen=True, kw_only=True)
class FileOrigin(Origin):
    """A loaded blend. It must not write over `file`, or over `data_files`, which are known only by name."""

    file: Path
    format: SubmissionFormat
    rows: SubmissionRows | None
    data_files: Mapping[str, str]

    def submission_format(self) -> SubmissionFormat:
        return self.format

    def submission_rows(self, ids: object) -> SubmissionRows:
        if self.rows is None or ids is not None:
            raise BlendError(_NO_ROWS if self.rows is None else _IDS_ALONE)
        return self.rows

    def _inputs(self, path: Path, ids: object) -> dict[Path, str]:
        inputs = {self.file: "this blend's own file"}
        for role, name in self.data_files.items():
            if isinstance(ids, str | Path):
                inputs[expanded(ids).parent / name] = f"the competition's {role} file"
            # An earlier submission may well be named as the sample is.
            if self.data is None and role != "sample":
                inputs.setdefault(path.parent / Path(name).name, f"named as the competition's {role} file")
        return inputs | super()._inputs(path, ids)


@dataclass(frozen=True, kw_only=True)
class Shares:
    """How test values with no OOF predictions were put together, and what makes a submission of them."""

    method: str
    description: str
    weights: Mapping[str, float]
    decision: Decision


@dataclass(frozen=True)
class FittedBlend:
    """Any test values are in `origin`. A blend of submissions has `shares`, and no `predictor` or `evaluation`."""

    predictor: Predictor | None
    evaluation: Evaluation | None
    origin: Origin
    shares: Shares | None = None

    @property
    def decision(self) -> Decision:
        if self.shares:
            return self.shares.decision
        return self.require_predictor().recipe

    @property
    def method(self) -> str:
        if self.shares:
            return self.shares.method
        return self.require_predictor().recipe.method

    @property
    def weights(self) -> Mapping[str, float] | None:
        if self.shares:
            return self.shares.weights
        return self.require_predictor().recipe.weights()

    def require_predictor(self) -> Predictor:
        if self.predictor is None:
            raise BlendError(_NO_OOF)
        return self.predictor

    def require_evaluation(self) -> Evaluation:
        if self.evaluation is None:
            raise BlendError(_NO_OOF)
        return self.evaluation

    @property
    def inputs(self) -> list[str]:
        if self.predictor:
            return self.predictor.recipe.used
        return [name for name, weight in (self.weights or {}).items() if weight]

    def fold_tests(self) -> np.ndarray:
        if self.origin.test:
            return self.origin.test.by_fold()
        return _no_fold_tests()

    @property
    def left_out(self) -> dict[str, str]:
        return {f.model: f.message for f in reversed(self.origin.findings) if f.model and f.action == "left out"}

"""The report's sections on the blend's columns, the feature sets, the search and the data."""

from collections.abc import Iterator

from kaggle_blend.blending.fitted_blend import FittedBlend
from kaggle_blend.diagnosis.explain import diagnose_model
from kaggle_blend.diagnosis.inspect import diagnose_data
from kaggle_blend.diagnosis.sample import RawColumns
from kaggle_blend.errors import BlendError
from kaggle_blend.report.display import sentence
from kaggle_blend.report.explanation import Explanation
from kaggle_blend.report.feature_sets import Ablation
from kaggle_blend.report.inspection import Inspection
from kaggle_blend.report.search_course import SearchCourse
from kaggle_blend.report.sections import Section
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.last_ablation import LastAblation
from kaggle_blend.store.search_history import SearchHistory

EXPLAINED, INSPECTED = "The blend and the columns", "The data"


def diagnosis_sections(blend: FittedBlend) -> list[Section]:
    """A section that cannot be made says why, and the rest of the page is written."""
    data = blend.origin.data
    if data is None:
        return []
    recorded = list(_recorded_sections(data.artifacts))
    try:
        raw = RawColumns.read(data)
    except BlendError as error:
        return [*recorded, Section(INSPECTED, [sentence(str(error))])]
    inspection = Inspection(**vars(diagnose_data(data, raw)))
    inspected = Section(INSPECTED, inspection._results(), list(inspection._plots().values()))
    return [_explained(data, blend, raw), *recorded, inspected]


def _explained(data: CompetitionData, blend: FittedBlend, raw: RawColumns) -> Section:
    try:
        explanation = Explanation(**vars(diagnose_model(data, blend, raw)))
    except BlendError as error:
        return Section(EXPLAINED, [sentence(str(error))])
    return Section(EXPLAINED, explanation._tables(), list(explanation._plots().values()))


def _recorded_sections(artifacts: Artifacts) -> Iterator[Section]:
    metric = artifacts.manifest.metric
    if last := LastAblation.read(artifacts):
        ablation = Ablation.of(last.gains, metric)
        tables = [sentence(f"As `ablate` last measured them, with {last.model}."), *ablation.tables()]
        yield Section("Feature sets", tables, [ablation.draw])
    course = SearchCourse.of(SearchHistory.read(artifacts.root), metric)
    if course.saved:
        yield Section("The search", [sentence(str(course))], [course.draw])

"""The report's sections on the blend's columns and on the data."""

from kaggle_blend.blending.fitted_blend import FittedBlend
from kaggle_blend.diagnosis.explain import diagnose_model
from kaggle_blend.diagnosis.inspect import diagnose_data
from kaggle_blend.diagnosis.sample import RawColumns
from kaggle_blend.errors import BlendError
from kaggle_blend.report.diagnosis_display import sentence
from kaggle_blend.report.explanation import Explanation
from kaggle_blend.report.html import Section
from kaggle_blend.report.inspection import Inspection

EXPLAINED, INSPECTED = "The blend and the columns", "The data"


def diagnosis_sections(blend: FittedBlend) -> list[Section]:
    """A section that cannot be made says why, and the rest of the page is written."""
    data = blend.origin.data
    if data is None:
        return []
    try:
        raw = RawColumns.read(data)
    except BlendError as error:
        return [Section(INSPECTED, [sentence(str(error))])]
    inspection = Inspection(**vars(diagnose_data(data, raw)))
    inspected = Section(INSPECTED, inspection._results(), list(inspection._plots().values()))
    try:
        explanation = Explanation(**vars(diagnose_model(data, blend, raw)))
    except BlendError as error:
        return [Section(EXPLAINED, [sentence(str(error))]), inspected]
    return [Section(EXPLAINED, explanation._tables(), list(explanation._plots().values())), inspected]

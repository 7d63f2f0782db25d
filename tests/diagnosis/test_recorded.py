"""The report shows what `ablate` and the search left behind."""

import pytest
from made_data import start, table
from sklearn.linear_model import Ridge

from kaggle_blend.report.diagnosis_page import _recorded_sections
from kaggle_blend.report.search_course import SearchCourse
from kaggle_blend.store.last_ablation import LastAblation
from kaggle_blend.store.search_history import SearchHistory, TrialRecord


def test_the_last_ablation_is_shown_until_a_set_changes():
    comp = start(table(400)[0].drop(columns="shop"))
    comp.save_features("idea", lambda rows: rows.assign(made=rows.a * rows.b))
    found = comp.ablate(Ridge(), feature_sets=["raw", "idea"], jobs=1)
    assert found._repr_html_().count("<img") == 1
    assert [one.gain for one in LastAblation.read(comp._artifacts).gains] == found["gain"].tolist()
    assert [section.title for section in _recorded_sections(comp._artifacts)] == ["Feature sets"]
    comp.save_features("idea", lambda rows: rows.assign(made=rows.a**2), overwrite=True)
    assert not list(_recorded_sections(comp._artifacts))


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [([0.3], "Too few"), ([0.3, 0.1, 0, 0, 0, 0.01], "is likely to pay"), ([0.3, 0.1, 0.1, 0.1, 0, 0], "new features")],
)
def test_the_last_third_says_whether_more_time_pays(gains, verdict):
    trials = [
        TrialRecord("name", "entry", {}, verdict="no gain", elapsed=10 + 10 * place) for place in range(len(gains))
    ]
    for trial, gain in zip(trials, gains, strict=True):
        if gain:
            trial.verdict, trial.gain, trial.score = "saved", gain, 0.9
    assert verdict in str(SearchCourse.of(SearchHistory("", trials), "auc"))

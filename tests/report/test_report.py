import re
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure
from shaped_predictions import shaped
from simulation import competition, library

import kaggle_blend as kb
from kaggle_blend.report.display import score_format
from kaggle_blend.report.plots import PLOTS

HOSTILE = ["<script>alert(1)</script>", "[red]bold[/red]", r"$\nosuch{$", "\x1b[2Jclear", "{{ 7 * 7 }}"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("kind", "metric", "title"),
    [("binary", "auc", "Calibration"), ("binary", "f1", "threshold"), ("multiclass", "logloss", "Calibration"),
     ("regression", "rmsle", "Residuals"), ("ordinal", "qwk", "Residuals")],
)  # fmt: skip
def test_each_plot_draws_on_the_given_axes(kind, metric, title):
    blend = competition(kind, metric)[0].blend()
    for name in PLOTS:
        ax = Figure().subplots()
        assert blend.plot(name, ax) is ax
        assert ax.has_data()
    assert title in ax.get_title("left")


@pytest.mark.parametrize(
    ("shape", "title"),
    [("votes", "Calibration"), ("label_sets", "all 3 targets"), ("gaps", "Residuals: t2"), ("by_group", "by score"),
     ("survival", "by score"), ("two_quantiles", "Coverage"), ("spread", "against the spread")],
)  # fmt: skip
def test_each_shape_has_its_own_plot_of_the_fit(shape, title):
    blend = shaped(shape).save_peers().comp.blend("slsqp")
    assert np.isfinite(blend.plot("correlation", Figure().subplots()).images[0].get_array()).all()
    assert blend.plot("distributions", Figure().subplots()).has_data()
    ax = blend.plot("fit", Figure().subplots())
    assert title in ax.get_title("left")
    if shape in ("votes", "two_quantiles", "spread"):
        said, observed = ax.lines[-1].get_data()
        assert observed == pytest.approx(said, rel=0.25, abs=0.05)


@pytest.mark.filterwarnings("ignore:Left out")
def test_the_report_of_a_saved_blend_has_its_members_and_findings(monkeypatch):
    monkeypatch.setattr("kaggle_blend.report.html.pictures", lambda *_: [])
    comp, _ = competition(models=2)
    comp.save("twin", oof=comp.load("m0").oof, test=comp.load("m0").test)
    blend = comp.blend("mean")
    blend.save("final")
    text = Page(comp.blend(models="final").report().read_text()).text
    assert all(word in text for word in ("m1", "has the same OOF", f"{blend.gain.model_score:.5f}"))
    assert "model in final" in Page(comp.blend("mean", models=["final", "m0"]).report().read_text()).text


def test_the_weights_plot_shows_the_weights():
    blend = competition()[0].blend("slsqp")
    ax = blend.plot("weights")
    drawn = {label.get_text(): bar.get_width() for label, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)}
    assert drawn == pytest.approx(blend.weights.to_dict())


def test_names_stay_text_everywhere():
    made = library("binary", models=5)
    blend = kb.blend(dict(zip(HOSTILE, made.oof.values(), strict=True)), made.y, metric="auc")
    for page in (Page(blend.report().read_text(encoding="utf-8")), Page(blend._repr_html_())):
        assert "script" not in page.tags
        assert all(name in page.text for name in HOSTILE if name.isprintable())
    assert "[red]bold[/red]" in repr(blend)
    assert "\x1b" not in repr(blend)


def test_the_report_opens_with_the_answer_and_needs_no_network(cli):
    comp, made = competition()
    comp.save("twin", oof=made.oof["m0"], test=made.test["m0"])
    cli("report", "--method", "slsqp", "-o", "page.html")
    with open("page.html", encoding="utf-8") as file:
        html = file.read()
    text = Page(html).text
    assert (
        text.index("CV auc")
        < text.index("±")
        < text.index("cross-fitted")
        < text.index("Findings")
        < text.rindex("same OOF")
        < text.index("Models")
    )
    assert Page(html.partition("<h2>The blend and the columns")[0]).tags.count("img") == len(PLOTS)
    assert not re.search(r"https?:|(src|href)=\"(?!data:)", html)


def test_many_models_are_cut_to_those_that_matter():
    made = library("regression", models=60)
    blend = kb.blend(made.oof, made.y, metric="rmse", method="slsqp")
    assert "40 more models not shown" in repr(blend)
    assert f"\n{blend.weights.idxmax()} " in repr(blend)
    assert "45 more models not shown" in blend.plot("folds", Figure().subplots()).get_title("left")


@pytest.mark.parametrize("scores", [[0.9123451, 0.9123454], [1216.104, 1216.101], [3e-7, 3.1e-7], [0.5, np.nan]])
def test_scores_get_digits_enough_to_differ(scores):
    assert len({format(score, score_format(scores)) for score in scores}) == 2

"""What public scores tell, against answers worked out with the test rows' labels."""

from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit, softmax
from scipy.stats import norm, rankdata
from simulation import competition, write
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score, root_mean_squared_log_error

import kaggle_blend as kb
from kaggle_blend.leaderboard import public_weights
from kaggle_blend.report import html
from kaggle_blend.store.ledger.sampling import draw_rows

pytestmark = pytest.mark.filterwarnings("ignore:These weights fit the public rows")


def rmse(y, values):
    return float(np.sqrt(np.mean((y - values) ** 2)))


@pytest.mark.parametrize(
    ("kind", "metric", "score", "link", "inverse", "tolerance"),
    [
        ("regression", "rmse", rmse, np.array, np.array, 1e-4),
        ("regression", "rmsle", root_mean_squared_log_error, np.log1p, np.expm1, 1e-4),
        ("binary", "brier", brier_score_loss, np.array, np.array, 1e-4),
        ("binary", "logloss", log_loss, logit, expit, 1e-3),
        ("multiclass", "logloss", log_loss, np.log, lambda z: softmax(z, axis=1), 1e-3),
        ("binary", "auc", roc_auc_score, lambda p: (rankdata(p) - 0.5) / len(p), np.array, 0.08),
    ],
)
def test_scores_alone_give_the_weights_that_the_labels_would(kind, metric, score, link, inverse, tolerance):
    comp, made = competition(kind, metric, saved=False, rows=100, test_rows=4_000, models=2)
    for name, values in made.test.items():
        comp.record(name, public=score(made.y_test, values), test=values)

    def blended(weight):
        return inverse(weight * link(made.test["m0"]) + (1 - weight) * link(made.test["m1"]))

    sign = -1 if metric == "auc" else 1
    best = minimize_scalar(lambda weight: sign * score(made.y_test, blended(weight)), bounds=(0, 1)).x
    with pytest.warns(kb.BlendWarning, match="fit the public rows"):
        blend = comp.blend("public")
    shrinkage = public_weights.SHRINKAGE
    assert blend.weights["m0"] == pytest.approx((1 - shrinkage) * best + shrinkage * 5 / 8, abs=tolerance)
    assert blend.test == pytest.approx(blended(blend.weights["m0"]), abs=1e-6)
    assert blend.score is None and "no CV score" in repr(blend)
    assert np.isnan(comp.record(blend.to_csv(), public=0.5)["cv"])


def test_other_metrics_get_the_cautious_rule():
    comp, made = competition("regression", "mae", saved=False, rows=100)
    with pytest.raises(kb.BlendError, match="needs two"):
        comp.blend("public")
    for (name, values), public in zip(made.test.items(), (1.0, 1.001, 1.002, 1.9), strict=True):
        comp.record(name, public=public, test=values)
    assert comp.blend("public").weights.gt(0).tolist() == [True, True, True, False]
    assert comp.blend("public", exclude="m[12]").weights.to_dict() == {"m0": 1, "m3": 0}


def test_labels_from_a_tuned_threshold_vote_as_they_were_submitted():
    comp, made = competition("binary", "f1", rows=400, models=3)
    labels = []
    for name in made.test:
        blend = comp.blend({name: 1})
        comp.record(blend.to_csv(f"{name}.csv"), public=0.7)
        labels.append(blend.predict(made.test))
    assert (labels[0] != (made.test["m0"] > 0.5)).any()
    assert np.array_equal(comp.blend("public").to_frame()["target"], np.sum(labels, axis=0) >= 2)


def test_mix_gives_fixed_shares_on_the_metrics_scale():
    comp, made = competition("regression", "rmsle", rows=200, models=3)
    blend, theirs = comp.blend("mean", exclude="m2"), made.test["m2"]
    comp.test[["id"]].assign(target=theirs)[::-1].to_csv("theirs.csv", index=False)
    mixed = blend.mix({Path("theirs.csv"): 0.25})
    assert mixed.test == pytest.approx(np.expm1(0.75 * np.log1p(blend.test) + 0.25 * np.log1p(theirs)))
    assert mixed.weights.to_dict() == pytest.approx({"m0": 0.375, "m1": 0.375, "theirs.csv": 0.25})
    assert mixed.score is None
    for refused in (lambda: mixed.oof, lambda: mixed.save("x"), lambda: mixed.predict(made.test), mixed.report):
        with pytest.raises(kb.BlendError, match="no CV score"):
            refused()
    for shares, message in (
        ({"theirs.csv": 30}, "0.3 for 30%"),
        ({"m0": 0.6, "m1": 0.6}, "1.2"),
        ({"x": 0.1}, "no file"),
    ):
        with pytest.raises(kb.BlendError, match=message):
            blend.mix(shares)


def test_under_auc_a_share_does_not_depend_on_the_files_scale():
    comp, made = competition(rows=200, models=3)
    blend, theirs = comp.blend("mean", exclude="m2"), made.test["m2"]
    for name, values in (("plain", theirs), ("ranks", rankdata(theirs)), ("tiny", theirs / 1e3)):
        comp.record(name, public=0.8, test=values)
    assert blend.mix({"plain": 0.3}).test == pytest.approx(0.7 * blend.test + 0.3 * theirs)
    matched = np.sort(blend.test)[rankdata(theirs).astype(int) - 1]
    for name in ("ranks", "tiny"):
        with pytest.warns(kb.BlendWarning, match="another scale"):
            assert blend.mix({name: 0.3}).test == pytest.approx(0.7 * blend.test + 0.3 * matched)


@pytest.mark.parametrize("has_oof", [True, False])
def test_margins_and_chances_agree_with_the_row_losses(has_oof):
    comp, made = competition("regression", "mse", rows=4_000, test_rows=4_000, init={"public_share": 0.25})
    losses = {name: (made.y - values) ** 2 for name, values in made.oof.items()}
    spread = np.std(losses["m1"] - losses["m0"])
    comp.record("m0", public=1.20001)
    comp.record("other" if not has_oof else "m1", public=1.25001, test=None if has_oof else made.test["m1"])
    second = comp.submissions().iloc[1]
    assert (second["behind"], second["margin"]) == pytest.approx((0.05, 1.96 * spread / np.sqrt(1_000)), rel=0.15)
    lead, rows = (2 * (losses["m1"] - losses["m0"]).mean() + 0.05) / 3, 3_000
    if not has_oof:
        lead, rows = 0.05, 1_000
    chance = norm.cdf(lead / spread / np.sqrt(1 / rows + 1 / 3_000))
    assert comp.final().table["chance"].tolist() == pytest.approx([chance, 1 - chance], abs=0.04)


@pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
def test_a_leak_is_a_surprise_and_is_not_trusted(monkeypatch):
    comp, made = competition("regression", rows=2_000, test_rows=2_000, models=5, init={"public_share": 0.5})
    comp.save("m4", oof=0.6 * made.oof["m4"] + 0.4 * made.y, test=made.test["m4"], overwrite=True)
    for name, values in made.test.items():
        comp.record(name, public=round(0.3 + rmse(made.y_test[:1_000], values[:1_000]), 5))
    assert comp.submissions()["surprise"].tolist() == [False] * 4 + [True]
    assert list(comp.final()) == ["m0", "m1"]
    monkeypatch.setattr(html, "PLOTS", {})
    page = comp.blend("mean", exclude="m4").report().read_text()
    assert 'alt="CV against the public leaderboard"' in page and "public is worse than CV says" in page


def test_the_second_choice_is_no_near_copy_of_the_first():
    comp, made = competition("regression", rows=1_000, test_rows=1_000, models=40, saved=False)
    twin = [0.999 * part["m0"] + 0.001 * part["m2"] for part in (made.oof, made.test)]
    for name, (oof, test) in {"twin": twin, **{n: (made.oof[n], made.test[n]) for n in ("m0", "m1")}}.items():
        comp.save(name, oof=oof, test=test)
        comp.record(name, public=round(comp.score(oof), 5))
    assert "m1" in comp.final()


def test_one_of_the_final_two_has_a_cv_score():
    comp, made = competition("regression", rows=1_000, test_rows=1_000)
    for name, public in (("m0", 1.101), ("m1", 1.151)):
        comp.record(name, public=public)
    for name, public in (("m2", 0.901), ("m3", 0.902)):
        comp.record(f"their {name}", public=public, test=made.test[name])
    assert list(comp.final()) == ["their m2", "m0"]


def test_a_draw_keeps_groups_whole():
    groups = np.random.default_rng(0).integers(0, 100, 2_000)
    rows = draw_rows(len(groups), 500, groups, np.random.default_rng(1))
    assert len(set(groups[rows])) == 25
    assert np.array_equal(rows, np.flatnonzero(np.isin(groups, groups[rows])))


def with_leaks(leaky, models):
    """Entries with true public scores, and no models for the audit. The `leaky` have the target in their OOF."""
    comp, made = competition("regression", rows=2_000, test_rows=2_000, models=models, init={"public_share": 0.5})
    for name, values in made.test.items():
        if name in leaky:
            comp.save(name, oof=0.5 * made.oof[name] + 0.5 * made.y, test=values, overwrite=True)
        comp.record(name, public=round(rmse(made.y_test[:1_000], values[:1_000]), 5))
    comp.remove("m*")
    return comp, made


@pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
@pytest.mark.parametrize(("leaky", "models"), [(["m0"], 4), (["m0", "m1", "m2"], 5), (["m0"], 2)])
def test_final_never_picks_an_entry_whose_public_score_shows_a_leak(leaky, models):
    comp, made = with_leaks(leaky, models)
    with pytest.warns(kb.BlendWarning) as said:
        chosen = comp.final()
    assert sorted(chosen) == [name for name in made.oof if name not in leaky][:2]
    assert "'m0', since its public score" in str(said[0].message)


@pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
def test_final_never_picks_an_entry_that_draws_on_what_the_audit_calls_a_leak():
    comp, made = competition("regression", rows=1_000, test_rows=60, models=5)
    comp.save("m0", oof=0.1 * made.oof["m0"] + 0.9 * made.y, test=made.test["m0"], overwrite=True)
    comp.blend({"m0": 1, "m1": 1}, keep="m0").to_csv("mixed.csv")
    comp.record("mixed.csv", public=0.6)
    for name in ("m1", "m2"):
        comp.record(name, public=round(comp.score(made.oof[name]), 5))
    assert list(comp.final()) == ["m1", "m2"]


def test_strong_models_that_drift_costs_more_than_a_weak_one_are_no_leaks():
    comp, made = competition("regression", rows=4_000, test_rows=4_000, init={"public_share": 0.5})
    weak = comp.save("weak", oof=20 + (made.oof["m3"] - 20) / 9, test=20 + (made.test["m3"] - 20) / 9)
    comp.record("weak", public=round(weak, 5))
    for name in ("m0", "m1", "m2"):
        comp.record(name, public=round(0.3 + comp.score(made.oof[name]), 5))
    assert sorted(comp.final()) == ["m0", "m1"]


def test_a_gap_that_every_entry_shares_is_no_leak():
    comp, made = competition("regression", rows=1_000, test_rows=1_000)
    for name in ("m0", "m1"):
        comp.record(name, public=round(0.5 + comp.score(made.oof[name]), 5))
    comp.record("theirs", public=2.5, test=made.test["m3"])
    assert sorted(comp.final()) == ["m0", "m1"]


@pytest.mark.filterwarnings("ignore:.*target's units")
@pytest.mark.parametrize(
    ("metric", "shown"),
    [("rmse", np.negative), ("mse", np.sqrt), ("rmsle", np.square), ("mape", lambda score: 100 * score)],
)
def test_public_scores_on_another_scale_are_compared_on_ours(metric, shown):
    comp, made = competition("regression", metric, saved=False)
    for size, name in enumerate(["best", "good", "poor"], 1):
        oof, test = (part["m0"] + 2 + size for part in (made.oof, made.test))
        comp.record(name, public=round(float(shown(comp.save(name, oof=oof, test=test))), 6))
    ledger = comp.submissions()
    assert ledger["behind"].tolist() == pytest.approx(ledger["cv"] - ledger["cv"][0], abs=1e-4)
    assert not ledger["surprise"].any() and comp.final()[0] == "best"


@pytest.mark.filterwarnings("ignore:.*target's units")
def test_a_likelihoods_sign_is_told_from_cv_or_else_final_stops():
    y = np.random.default_rng(0).laplace(size=260) * 200
    data = write({"id": range(200), "y": y[:200]}, {"id": range(200, 260)})
    comp = kb.init(data, metric="laplace_nll", target="y")
    for name, public in {"worst": -12.0, "best": -6.8, "poor": -8.0, "good": -6.9}.items():
        comp.record(name, public=public, test=np.c_[y[200:] / public, np.full(60, 300)])
    with pytest.raises(kb.BlendError, match="or its negative"):
        comp.final()
    with pytest.warns(kb.BlendWarning, match="listed, but not compared"):
        assert len(comp.submissions()) == 4
    comp.save("ours", oof=np.c_[y[:200] / 9, np.full(200, 300)], test=np.c_[y[200:] / 9, np.full(60, 300)])
    assert list(comp.final()) == ["best", "good"]

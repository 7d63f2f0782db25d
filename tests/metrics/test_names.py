import warnings

import numpy as np
import pytest
from simulation import write

import kaggle_blend as kb
from kaggle_blend.metrics.registry import built_in, lacks_k, with_k

PLAIN = {
    "auc": ["ROC_AUC", "Area Under Receiver Operating Characteristic Curve", "Mean Columnwise AUC", "MCAUC"],
    "logloss": ["neg_log_loss", "Multiclass Loss", "Mean Columnwise Log Loss"],
    "rmse": ["neg_root_mean_squared_error", "Root Mean Squared Error", "MCRMSE", "Root Mean Squared Error (RMSE)"],
    "mse": ["neg_mean_squared_error", "MSE"],
    "r2": ["r2_score", "R²", "R-squared"],
    "r2_zero_mean": ["zero_mean_r2", "Zero-mean R2"],
    "brier": ["neg_brier_score", "brier_score_loss"],
    "f1": ["F1 Score", "F-Score"],
    "f1_macro": ["F1-macro", "Macro F-Score", "F-Score (Macro)", "macro_f1_score"],
    "f2_micro": ["micro_f2", "fbeta_micro@2", "fbeta@2_micro"],
    "f2_samples": ["f2_by_row", "F2.0 samples"],
    "f0.5": ["f05", "F0.5 Score", "fbeta@0.5", "f0_5"],
    "pf1": ["probabilistic_f1", "pF1", "Probabilistic F-Score"],
    "c_index": ["concordance", "C-index", "Concordance Index"],
    "spearman": ["Mean Columnwise Spearman's r (rank correlation  coefficient)", "SpearmanR"],
    "kl": ["Kullback Leibler Divergence", "kl_div"],
    "map@5": ["map5", "MAP@5", "map_at_5", "Mean Average Precision @ 5", "MAP@{5}"],
    "pinball@0.1,0.5": ["pinball@.1, 0.50", "quantile@0.1,0.5"],
    "weighted_logloss@1,2.5": ["weighted_log_loss@1.0,2.5"],
}
LOOSE = {
    "Mean Squared Error": "mse",
    "Mean Squared Log Error": "rmsle",
    "Cohen Kappa Score": "qwk",
    "Mean F-Score": "f1_samples",
    "FScoreBetaMicro": "f1_micro",
    "Laplace Log Likelihood": "laplace_nll",
    "Weighted Mean Columnwise Log Loss": "logloss",
    "pinball": "pinball@0.5",
    "pauc": "pauc@0.8",
}


def test_plain_names_pass_in_silence():
    with warnings.catch_warnings(action="error"):
        for name, spellings in PLAIN.items():
            assert [built_in(spelling).name for spelling in spellings] == [name] * len(spellings)


@pytest.mark.parametrize(("spelling", "name"), LOOSE.items())
def test_a_loose_name_says_once_what_it_was_taken_for(spelling, name):
    with pytest.warns(kb.BlendWarning, match=f"taken to mean {name}") as said:
        assert built_in(built_in(spelling).name).name == built_in(spelling, quiet=True).name == name
    assert len(said) == 1


def test_an_unknown_metric_gets_the_nearest_or_all():
    for name in ("acuracy", "", "rmse@3", "f0", "pf1_macro", "Accuracy (balanced)", "Recall Score", None):
        with pytest.raises(kb.BlendError, match=r"no metric.*(The nearest are '|balanced_accuracy.*ndcg@)"):
            built_in(name)
    with pytest.raises(kb.BlendError, match="The nearest are 'mae'"):
        built_in("maee")


@pytest.mark.parametrize(
    "name",
    ["MAP@{K}", "ndcg", "map@0", "map@2.5", "pauc@1", "pinball@0.9,0.1", "pinball@10,90", "pinball@-0.5",
     "weighted_logloss", "weighted_logloss@0,1"],
)  # fmt: skip
def test_missing_or_bad_numbers_get_an_example(name):
    with pytest.raises(kb.BlendError, match=r"needs .* as in metric='\w+@\d"):
        built_in(name)


def test_k_is_filled_in_only_where_it_is_missing():
    names = ["MAP@{K}", "NDCG@{K}", "Mean Average Precision at K", "map@3", "rmse"]
    assert [lacks_k(name) for name in names] == [True, True, True, False, False]
    assert [with_k(name, 12) for name in names] == ["map@12", "ndcg@12", "map@12", "map@3", "rmse"]


ROW = np.arange(60)


@pytest.mark.parametrize(
    ("label", "answers", "options", "choice"),
    [
        ("CRPS", {"y": ROW / 7}, {}, "crps"),
        ("FScoreBetaMicro", {"y": ROW % 2}, {}, "f2"),
        ("NormalizedGini", {"y": ROW % 4}, {}, "spearman"),
        ("F-Score (Micro)", {"y": ["a b", "b", "c a"] * 20}, {"separator": " "}, "f1_samples"),
        ("Root Mean Squared Error", {"y": ROW / 7, "z": ROW % 9}, {}, "mse"),
        ("Weighted Mean Absolute Error", {"y": ROW / 7}, {}, "mae"),
        ("MeanPearson", {"y": ROW / 7}, {}, "pearson"),
    ],
)
@pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
def test_init_asks_where_a_label_has_meant_two_things(label, answers, options, choice):
    data = write({"id": ROW, **answers})
    with pytest.raises(kb.BlendError, match=rf"\b{choice}\b"):
        kb.init(data, metric=label, target=list(answers), **options)
    assert f"{choice} " in repr(kb.init(data, metric=choice, target=list(answers), **options)).replace(",", " ")


@pytest.mark.parametrize(
    ("label", "answers"),
    [
        ("NormalizedGini", {"y": ROW % 2}),
        ("F-Score (Micro)", {"y": ROW % 3}),
        ("Root Mean Squared Error", {"y": ROW / 7}),
        ("Mean Columnwise Root Mean Squared Error", {"y": ROW / 7, "z": ROW % 9}),
        ("neg_root_mean_squared_error", {"y": ROW / 7, "z": ROW % 9}),
    ],
)
def test_init_does_not_ask_where_the_target_settles_a_label(label, answers):
    comp = kb.init(write({"id": ROW, **answers}), metric=label, target=list(answers))
    assert built_in(label).name in repr(comp)

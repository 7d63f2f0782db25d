"""Other people's names for the metrics: Kaggle's, scikit-learn's and the boosters'."""

import re
from collections.abc import Collection

from kaggle_blend.errors import BlendError
from kaggle_blend.tasks.targets import Target

# In lower case, without separators, and without "neg" before or "score" after.
_SPELLINGS = {
    "rmse": "rootmeansquarederror rootmeansquareerror mcrmse l2root weightedrootmeansquarederror wrmse",
    "mse": "meansquarederror meansquareerror l2",
    "rmsle": "rootmeansquaredlogerror rootmeansquaredlogarithmicerror rootmeansquarelogarithmicerror mcrmsle nwrmsle "
    "normalizedweightedrootmeansquaredlogarithmicerror "
    "meansquaredlogerror meansquaredlogarithmicerror msle",
    "r2": "rsquared coefficientofdetermination",
    "r2_zero_mean": "zeromeanr2 r2zero zeromeanrsquared weightedzeromeanr2 sampleweightedzeromeanrsquared uncenteredr2",
    "mae": "meanabsoluteerror mcmae l1 weightedmeanabsoluteerror wmae",
    "mape": "meanabsolutepercentageerror meanabsolutepercenterror",
    "smape": "symmetricmeanabsolutepercentageerror",
    "medae": "medianabsoluteerror medianae mdae",
    "rmspe": "rootmeansquarepercentageerror rootmeansquaredpercentageerror",
    "mrrmse": "meanrowwisermse meanrowwiserootmeansquarederror rowwisermse weightedrowwiserootmeansquarederror",
    "pearson": "pearsonr pearsoncorrelation pearsoncorrelationcoefficient pearsonscorrelation correlation corr "
    "meanpearson meanpearsonold",
    "spearman": "spearmanr spearmanrho spearmancorrelation spearmanscorrelation spearmanrankcorrelation mcspearmanr "
    "spearmancorrelationcoefficient spearmanscorrelationcoefficient spearmansrankcorrelationcoefficient "
    "spearmanrankcorrelationcoefficient spearmansrankcorrelation spearmansrho rankcorrelation "
    "spearmansr spearmansrrankcorrelationcoefficient",
    "cosine": "cosinesimilarity meancosinesimilarity rowcosine",
    "row_pearson": "rowwisepearson meanrowwisepearson",
    "row_spearman": "rowwisespearman meanrowwisespearman",
    "gaussian_nll": "gaussianloglikelihood gaussiannegativeloglikelihood normalnll gll",
    "laplace_nll": "laplaceloglikelihood laplacenegativeloglikelihood modifiedlaplaceloglikelihood",
    "crps": "continuousrankedprobability continuousrankprobability gaussiancrps",
    "pinball": "pinballloss meanpinballloss quantile quantileloss weightedpinballloss",
    "c_index": "concordance concordanceindex harrellsc harrellscindex stratifiedconcordanceindex",
    "auc": "rocauc aucroc auroc rocaucovr mcauc macroauc macrorocauc areaundercurve areaunderthecurve "
    "areaunderroccurve areaundertheroccurve areaunderreceiveroperatingcharacteristiccurve "
    "areaunderthereceiveroperatingcharacteristiccurve",
    "gini": "normalizedgini normalizedginicoefficient normalizedginiindex ginicoefficient",
    "pauc": "partialauc partialrocauc pauctpr",
    "average_precision": "prauc aucpr auprc areaunderprecisionrecallcurve areaundertheprecisionrecallcurve cmap",
    "logloss": "mlogloss multilogloss binarylogloss multiclassloss multiclasslogloss logarithmicloss crossentropy "
    "multiclasslogarithmicloss binarycrossentropy categoricalcrossentropy mclogloss "
    "weightedmeancolumnwiselogloss",
    "balanced_logloss": "balancedlogarithmicloss",
    "weighted_logloss": "classweightedlogloss weightedmulticlassloss weightedmulticlasslogloss weightedlogarithmicloss",
    "kl": "kld kldiv kldivergence kullbackleibler kullbackleiblerdivergence",
    "brier": "brierscoreloss brierloss",
    "lwlrap": "labelweightedlrap labelweightedlabelrankingaverageprecision weightedlabelrankingaverageprecision",
    "lrap": "labelrankingaverageprecision",
    "accuracy": "acc categorizationaccuracy classificationaccuracy weightedcategorizationaccuracy",
    "balanced_accuracy": "balancedacc macrorecall recallmacro",
    "mcc": "matthewscorrcoef matthewscorrelation matthewscorrelationcoefficient",
    "qwk": "quadratickappa quadraticweightedkappa cohenkappa cohenskappa kappa",
    "map": "meanaverageprecision mapk",
    "ndcg": "normalizeddiscountedcumulativegain ndcgk",
    "recall": "recallk",
}
_SHORT_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# What a name stands for when it comes without its numbers.
_DEFAULTS = {"pauc": "0.8", "pinball": "0.5"}
_AVERAGES = {"micro": "micro", "macro": "macro", "weighted": "weighted", "binary": ""} | dict.fromkeys(
    ("samples", "sample", "mean", "byrow", "rowwise", "rows", "row"), "samples"
)
_F_SCORE = re.compile(
    r"(?P<soft>p|probabilistic)?(?P<before>{0})?(?:averaged?)?f(?:beta)?(?:score)?@?(?P<beta>\d*\.?\d+)?(?:beta)?"
    r"(?:score|measure)?(?P<after>{0})?(?:@(?P<last>\d*\.?\d+))?".format("|".join(_AVERAGES))
)

_WEIGHTED = (
    "weightedmeanabsoluteerror wmae weightedrowwiserootmeansquarederror weightedmeancolumnwiselogloss wrmse nwrmsle "
    "weightedrootmeansquarederror normalizedweightedrootmeansquaredlogarithmicerror weightedcategorizationaccuracy "
    "weightedzeromeanr2 sampleweightedzeromeanrsquared"
)
_BY_GROUP = "meanpearson meanpearsonold"
_LOOSE = {
    "meansquaredlogerror meansquaredlogarithmicerror msle": "That is its root, which has the same best blend.",
    "cohenkappa cohenskappa kappa": "That is kappa with quadratic weights. For another, wrap it in kb.Metric.",
    _WEIGHTED: "Its weights are those that you give.",
    _BY_GROUP: "With by= (--by) it is the mean over groups.",
    "stratifiedconcordanceindex": "With by= (--by) it is the mean over strata; their spread is not taken off.",
    "gaussianloglikelihood gll laplaceloglikelihood modifiedlaplaceloglikelihood": (
        "That is the negative log likelihood, so lower is better, and nothing is clipped or rescaled."
    ),
    "pauc partialauc partialrocauc": "That is the area above a true positive rate of 0.8. Name another after the @.",
    f"pinball {_SPELLINGS['pinball']}": "That is the median alone. Name the levels as in pinball@0.1,0.5,0.9.",
}
_MEANINGS = {spelling: meaning for spellings, meaning in _LOOSE.items() for spelling in spellings.split()}


def _spelling(name: str) -> str:
    text = re.sub(r"(?<=f\d)_(?=\d)", ".", str(name).lower().replace("²", "2"))
    text = re.sub(r"at(k|\d+)$", r"@\1", re.sub(r"[\s_'\u2019(){}\[\]]|(?<![@,])-", "", text))
    return re.sub(r"^neg(?!ative)|^meancolumnwise|^columnwise|score(?=$|@)", "", text)


def short_name(name: str, known: Collection[str]) -> str:
    """Our own spelling, such as `f2_macro` or `map@5`, if the name is one of `known` or another for it."""
    spelling, names = _spelling(name), {one.replace("_", ""): one for one in known} | _SHORT_NAMES
    if f := _F_SCORE.fullmatch(spelling):
        beta, average = f["beta"] or f["last"], _AVERAGES[f["before"] or f["after"] or "binary"]
        # "f05" is how F0.5 is usually written in a name.
        beta = re.sub(r"^0(?=\d)", "0.", beta or "1")
        return f"{'p' if f['soft'] else ''}f{beta}{average and '_'}{average}"
    family, _, numbers = spelling.partition("@")
    if family not in names and (joined := re.fullmatch(r"([a-z]+)([\d.,]+)", spelling)):
        family, numbers = joined.groups()
    if family not in names:
        # As in "Root Mean Squared Error (RMSE)". Anything else in brackets could change the meaning.
        both = re.fullmatch(r"([^()]+)\(([^()]+)\)\s*", str(name))
        if both:
            found = {short_name(part, known) for part in both.groups()}
        else:
            found = set()
        if len(found) == 1:
            return found.pop()
        return ""
    if spelling == "recall":
        # With no K, this is the classifier's recall, and no ranking metric.
        return ""
    numbers = numbers or _DEFAULTS.get(names[family], "")
    return names[family] + (numbers and f"@{numbers}")


def loose_meaning(name: str) -> str | None:
    """What to tell the user about a name that has stood for more than one metric."""
    spelling = _spelling(name)
    # scikit-learn's mean_squared_error means just that.
    if spelling in ("meansquarederror", "meansquareerror") and "_" not in name:
        return "Kaggle has also used this name for rmse, which has the same best blend. If so, choose rmse."
    if f := _F_SCORE.fullmatch(spelling):
        if "beta" in spelling and not (f["beta"] or f["last"]):
            return "The name does not say beta. For another, put it in place of the 1, as in f2."
        if "mean" in (f["before"], f["after"]):
            return "That is the mean of each row's score. For the mean over classes, end the name in _macro."
    return _MEANINGS.get(spelling)


def doubt_about(name: object, target: Target | None = None) -> str | None:
    """The choice to put to the user, if the name has stood for metrics that have different best blends."""
    if not isinstance(name, str):
        return None
    spelling = _spelling(re.sub(r"\s\([A-Z]+\)\s*$", "", name))
    f_score = _F_SCORE.fullmatch(spelling)
    if name != "crps" and spelling in ("crps", "continuousrankedprobability", "continuousrankprobability"):
        return (
            "Choose crps for a value and its standard deviation, crps@0.1,0.5,0.9 for quantiles, or brier for a "
            "cumulative distribution, with a 0/1 target for each of its columns."
        )
    if f_score and "beta" in spelling and not (f_score["beta"] or f_score["last"]):
        return "It does not say beta. Give that as in f2 or f0.5_micro."
    if target is None:
        return None
    # Our own names and scikit-learn's have one meaning each.
    is_label = "_" not in name and not re.search(r"mean ?column", name, re.IGNORECASE)
    is_micro = f_score and "micro" in spelling and not f_score["soft"]
    if is_label and is_micro and len(target.names) > 1 and not re.search(r"\d", name):
        return "Choose f1_micro for all cells together, or f1_samples for the mean of each row's F1."
    if is_label and spelling in ("rootmeansquarederror", "rootmeansquareerror") and len(target.names) > 1:
        return "Choose rmse for the mean of the columns' roots, or mse for one root over all cells, which ranks alike."
    if spelling in _SPELLINGS["gini"].split() and len(target.classes) > 2:
        return (
            "Choose gini for classes. For the order of an amount, choose spearman, or wrap the competition's formula "
            'in kb.Metric with needs="scores".'
        )
    return None


def check_label(name: object, target: Target | None = None) -> None:
    if doubt := doubt_about(name, target):
        raise BlendError(f"The name {name!r} has stood for several metrics, so read the Evaluation page. {doubt}")


def check_label_options(name: object, taken_for: str, *, has_weights: bool, has_groups: bool) -> None:
    """Refuse a name that promises weights or groups, if none were given."""
    if not isinstance(name, str):
        return
    spelling = _spelling(name)
    if spelling in _WEIGHTED.split() and not has_weights:
        raise BlendError(
            f"Metric {name!r} is weighted, and no weights were given. Pass weights= (--weights) for rows or "
            f"target_weights= (--target-weights) for columns, or choose {taken_for} to do without."
        )
    if spelling in (*_BY_GROUP.split(), "stratifiedconcordanceindex") and not has_groups:
        raise BlendError(
            f"Metric {name!r} is a mean over groups, and none were given. Pass their column as by= (--by), or choose "
            f"{taken_for} to score all rows together. For a mean of each row's correlation, choose row_pearson."
        )

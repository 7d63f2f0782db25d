"""What a saved blend keeps of its evaluation, and what can be had again from its inputs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kaggle_blend.blending.evaluation import Evaluation
from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.catalog.load_and_audit import load_and_audit
from kaggle_blend.codec import from_json, to_json
from kaggle_blend.ensemble.cross_fit import CrossFitResult
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.evaluation.gain import Gain
from kaggle_blend.ensemble.methods.base import MethodTags
from kaggle_blend.ensemble.recipe import Recipe
from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.findings import Finding
from kaggle_blend.lazy import pd
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.model_info import ModelInfo, is_scored_alike
from kaggle_blend.tasks.targets import flat


def evaluation_to_json(evaluation: Evaluation, findings: Sequence[Finding]) -> dict[str, Any]:
    gain = evaluation.gain
    return {
        "gain": {
            "model": gain.model,
            "model_score": float(gain.model_score),
            "lead": float(gain.value),
            "margin": float(gain.margin),
            "from_recalibration": bool(gain.from_recalibration),
            "selection_bias": gain.selection_bias,
            "mean_score": gain.mean_score,
        },
        "model_scores": evaluation.model_scores,
        "drop_one": evaluation.drop_one.astype(float).to_dict(),
        "findings": [to_json(finding) for finding in findings],
    }


def stored_findings(info: ModelInfo) -> list[Finding]:
    return [from_json(fields, Finding) for fields in info.get("evaluation", {}).get("findings", ())]


class StoredEvaluation(Evaluation):
    """`data` is the blend's competition, if that is at hand."""

    def __init__(self, info: ModelInfo, recipe: Recipe, oof: np.ndarray, data: CompetitionData | None) -> None:
        super().__init__(info["fit_score"], info.score)
        self._info, self._recipe, self._data = info, recipe, data
        self.oof = flat(oof)
        if stored := info.get("evaluation"):
            gain, self.has_gain = stored["gain"], True
            bias = gain.get("selection_bias", 0.0)
            self.gain = Gain(
                gain["model"],
                gain["model_score"],
                # Format 2 stored a value with the bias added.
                gain["lead"] if "lead" in gain else gain["value"] - bias,
                gain["margin"],
                gain["from_recalibration"],
                bias,
                gain.get("mean_score"),
            )
            self.model_scores = stored["model_scores"]
            self.drop_one = pd.Series(stored["drop_one"], name="drop_one")
        else:
            # The first release kept none, and this one needs each fold's own weights.
            self.drop_one = pd.Series(np.nan, recipe.names, name="drop_one")

    @cached_property
    def cross_fit(self) -> tuple[OOFDataset, CrossFitResult]:
        """The inputs are read again. The folds' own fits are gone, so the final rule stands in for theirs."""
        dataset, recipe = self._inputs(), self._recipe
        ruled, output = recipe.from_model(self.oof[dataset.order[dataset.scored_rows]])
        assert self.score is not None
        recipes = [ruled] * len(dataset.splits)
        return dataset, CrossFitResult(MethodTags(), [], [], recipes, output, ruled.decide(output), self.score)

    def _inputs(self) -> OOFDataset:
        needs, names = "This needs the OOF predictions of the blend's inputs", self._recipe.names
        if self._data is None:
            raise BlendError(f"{needs}. Pass their folder to load_blend as artifacts=.")
        artifacts = self._data.artifacts
        if not artifacts.can_score:
            raise BlendError(f"{needs} and your own metric, which is not stored. Blend again.")
        catalog = Catalog.read(artifacts)
        digests = {name: source.info.digest for name, source in catalog.sources.items()}
        changed = [name for name, digest in self._info.parents.items() if digests.get(name) != digest]
        holds = not changed and is_scored_alike(artifacts, self._info)
        dataset = None
        if holds:
            dataset = load_and_audit(catalog, names, names).dataset
        if dataset is None or dataset.names != names:
            what = format_list(changed) or "the competition's set-up"
            raise BlendError(f"{needs}, and {what} changed since it was saved. Blend again.")
        return dataset

"""The order that words such as low, medium and high have by their meaning."""

import re
from collections.abc import Sequence

# Each scale runs from least to most. Words that mean the same step are joined by a bar.
_SCALES = (
    "none|no|zero lowest|minimal very_low|extremely_low low|lower|below_average medium_low "
    "medium|med|mid|middle|moderate|average|normal|intermediate medium_high high|higher|above_average "
    "very_high highest|extreme|extremely_high|critical|urgent|severe",
    "none|no|normal|healthy|absent minimal|very_mild|trace mild|slight|minor|light moderate|medium "
    "major|serious|heavy severe very_severe|critical|extreme fatal",
    "tiny|very_small|xs small|s|short medium|m|mid|average large|big|l|long|tall very_large|extra_large|huge|xl",
    "terrible|worst|very_poor|very_bad poor|bad below_average fair average|standard|ok|okay|neutral|medium "
    "above_average good very_good great excellent|best outstanding",
    "very_negative|extremely_negative negative|neg somewhat_negative neutral|neu somewhat_positive positive|pos "
    "very_positive|extremely_positive",
    "strongly_disagree disagree neutral agree strongly_agree",
    "very_dissatisfied dissatisfied|unsatisfied neutral satisfied very_satisfied",
    "never rarely|seldom occasionally sometimes often|frequently usually always",
    "very_easy easy|beginner medium|moderate|intermediate hard|difficult|advanced very_hard|expert",
    "cold cool mild warm hot",
    "bronze silver gold platinum",
    "zero one|first two|second three|third four|fourth five|fifth six seven eight nine ten",
    "a b c d e f g h",
    "i ii iii iv v vi",
    "no|n|false|f|absent|absence yes|y|true|t|present|presence",
)


def natural_ranks(labels: Sequence[str]) -> list[int] | None:
    """Each label's place from 0 up, or None if the words do not tell."""
    words = _without_shared_words(labels)
    if all(word.isdecimal() for word in words) and len(set(map(int, words))) == len(words):
        return _ranks([int(word) for word in words])
    for scale in _SCALES:
        step_of = {word: step for step, alike in enumerate(scale.split()) for word in alike.split("|")}
        steps = [step_of[word] for word in words if word in step_of]
        if len(set(steps)) == len(words):
            return _ranks(steps)
    if len(words) == 2:
        # As in `Approved` and `Not Approved`.
        for place, word in enumerate(words):
            if re.fullmatch(f"(no|not|non)(_?{re.escape(words[1 - place])})?", word):
                return [place, 1 - place]
    return None


def _without_shared_words(labels: Sequence[str]) -> list[str]:
    """`Low Risk` and `High Risk` differ as low and high do."""
    split = [re.findall(r"[^\W\d_]+|\d+", label.casefold()) for label in labels]
    shared = set(split[0]).intersection(*split[1:])
    return ["_".join(word for word in words if word not in shared) for words in split]


def _ranks(steps: list[int]) -> list[int]:
    return [sorted(steps).index(step) for step in steps]

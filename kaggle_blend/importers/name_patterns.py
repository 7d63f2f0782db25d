"""The words that competitors put in file and column names, and what is left of a name without them."""

import re
from typing import Literal

Role = Literal["oof", "train", "test", "submission", "prediction"]

# In order of precedence: `oof_test` is for the test rows.
_WORDS: dict[Role, str] = {
    "submission": "submissions?|submit|subs?",
    "test": "test",
    "oof": "oofs?|out.?of.?folds?|all.?folds?|val|valid|validation",
    "train": "train",
    "prediction": "predictions?|predicted|predict|preds?|probabilit(?:y|ies)|probas?|probs?",
}


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{pattern})(?![a-z])")


_PATTERNS = {role: _word(words) for role, words in _WORDS.items()}
_ANY = _word("|".join(_WORDS.values()))


def roles_in(name: str) -> list[Role]:
    return [role for role, pattern in _PATTERNS.items() if pattern.search(name)]


def without_roles(name: str) -> str:
    return re.sub(r"[\s_-]{2,}", "_", _ANY.sub("_", name)).strip("_-. ")

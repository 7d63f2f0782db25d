"""The words that competitors put in file and column names, and what is left of a name without them."""

import re
from collections.abc import Container, Sequence
from itertools import chain, count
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


def free_name(names: Sequence[str], taken: Container[str]) -> str:
    """The first that is not taken in any letter case, or else the first with a number."""
    return next(name for name in chain(names, (f"{names[0]}_{n}" for n in count(2))) if name.casefold() not in taken)

"""Kaggle, through its official package. The login and all HTTP are left to that; failures become plain messages."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from kaggle_blend.errors import BlendError
from kaggle_blend.store.ledger.entry import Status

PAGE_SIZE = 200
MAX_REASON_LENGTH = 300
_STATUSES: dict[str, Status] = {"COMPLETE": "scored", "ERROR": "rejected"}
_LOG_IN = (
    "Create a token at https://www.kaggle.com/settings, and set KAGGLE_API_TOKEN to it "
    "(or save kaggle.json in ~/.kaggle)."
)


class Refused(BlendError):
    """Kaggle has certainly not done what was asked. After any other error, it may have."""


@dataclass(frozen=True)
class Rules:
    metric: str
    daily_cap: int
    takes_only_notebooks: bool


@dataclass(frozen=True)
class Listed:
    """A submission as Kaggle lists it."""

    ref: str
    status: Status
    public: float | None
    private: float | None
    file: str
    size: int
    message: str
    date: str
    error: str


def slug_of(text: str) -> str:
    """From the competition's name or its address."""
    found = re.fullmatch(r"(\w[\w.-]*)|.*kaggle\.com/(?:c|competitions)/(\w[\w.-]*)(?:[/?#].*)?", str(text).strip())
    if not found:
        raise BlendError(
            f"kaggle= (--kaggle) cannot be {text!r}. Give the end of the competition's address, such as 'titanic'."
        )
    return found[1] or found[2]


class KaggleClient:
    def __init__(self, slug: str) -> None:
        self.slug, self._page = slug, f"https://www.kaggle.com/competitions/{slug}"
        self._api = _logged_in()

    def rules(self) -> Rules:
        from kagglesdk.competitions.types.competition_api_service import ApiGetCompetitionRequest

        request = ApiGetCompetitionRequest()
        request.competition_name = self.slug
        # The search of `competitions_list` would miss a private competition.
        with self._asking("describe the competition"), self._api.build_kaggle_client() as sdk:
            found = sdk.competitions.competition_api_client.get_competition(request)
        return Rules(found.evaluation_metric or "", found.max_daily_submissions or 0, found.is_kernels_submissions_only)

    def download(self, folder: Path) -> None:
        with self._asking("send the data"):
            self._api.competition_download_files(self.slug, str(folder), force=True, quiet=not sys.stderr.isatty())

    def upload(self, path: Path, message: str) -> str | None:
        """One attempt. Returns Kaggle's number for the submission, if it gives one."""
        with self._asking("take the submission"):
            answer = self._api.competition_submit(str(path), message, self.slug, quiet=not sys.stderr.isatty())
        # The package reports a failed transfer as an answer.
        if not answer.ref and answer.message.startswith("Could not submit"):
            raise Refused(
                f"{path.name} did not reach Kaggle, so nothing was submitted. Check the network, and try again."
            )
        return str(answer.ref) if answer.ref else None

    def submissions(self) -> list[Listed]:
        """All of the team's, oldest first."""
        found: dict[str, Listed] = {}
        for page in count(1):
            with self._asking("list the submissions"):
                rows = self._api.competition_submissions(self.slug, page_number=page, page_size=PAGE_SIZE)
            listed = {one.ref: one for one in map(_listed, filter(None, rows or ()))}
            # A short page is no sign of the end, since Kaggle may cap a page's size.
            if listed.keys() <= found.keys():
                break
            found |= listed
        return sorted(found.values(), key=lambda one: (one.date, len(one.ref), one.ref))

    @contextmanager
    def _asking(self, what: str) -> Iterator[None]:
        try:
            # The package prints to stdout, which is for results.
            with redirect_stdout(sys.stderr):
                yield
        except Exception as error:
            raise self._explained(error, what) from error

    def _explained(self, error: Exception, what: str) -> BlendError:
        response = getattr(error, "response", None)
        if response is None:
            return _unanswered(error)
        code, reason = _refusal(response)
        said = f"Kaggle would not {what} ({code}: {reason})."
        if code == 401:
            return Refused(f"{said} Your login is wrong or has expired. {_LOG_IN}")
        if code == 403:
            return Refused(f"{said} Join the competition and accept its rules at {self._page}/rules, then try again.")
        if code == 404:
            return Refused(f"{said} Check that {self._page} exists, and run `init --kaggle SLUG` with the right name.")
        if code == 429 or code >= 500:
            return (Refused if code == 429 else BlendError)(f"{said} Try again in a few minutes.")
        return Refused(said)


def _logged_in() -> Any:
    try:
        # Importing the package logs in. It prints a long guide if that fails, and may exit.
        with redirect_stdout(io.StringIO()):
            import kaggle

            # Later versions hide a failure at import.
            kaggle.api.authenticate()
    except ImportError as error:
        raise Refused(
            f"This needs the official kaggle package ({error}). Install it with `pip install kaggle six`, "
            "or upload by hand and type the score in with `record`."
        ) from None
    except (SystemExit, Exception) as error:
        if _is_network_error(error):
            raise _unanswered(error) from error
        cause = "" if isinstance(error, SystemExit) else f" ({type(error).__name__})"
        raise Refused(f"You are not logged in to Kaggle{cause}. {_LOG_IN}") from None
    return kaggle.api


def _is_network_error(error: BaseException) -> bool:
    from requests import exceptions

    return isinstance(error, exceptions.ConnectionError | exceptions.Timeout | exceptions.ChunkedEncodingError)


def _unanswered(error: BaseException) -> BlendError:
    if _is_network_error(error):
        return BlendError(
            f"Kaggle cannot be reached ({type(error).__name__}). Check the network and any proxy; "
            "in a Kaggle notebook, turn Internet on."
        )
    return BlendError(
        f"The kaggle package failed ({type(error).__name__}: {str(error)[:MAX_REASON_LENGTH]}). "
        "Try again, or upgrade it with `pip install -U kaggle`."
    )


def _refusal(response: Any) -> tuple[int, str]:
    """The package's own message leaves out Kaggle's reason, which is in the answer's body."""
    code, reason = response.status_code, response.reason
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        body = response.json()
        body = body.get("error", body)
        code, reason = int(body.get("code", code)), body["message"]
    return code, str(reason)[:MAX_REASON_LENGTH].rstrip(". ")


def _listed(row: Any) -> Listed:
    date = row.date or datetime.fromtimestamp(0, UTC)
    date = (date if date.tzinfo else date.replace(tzinfo=UTC)).astimezone(UTC)
    return Listed(
        str(row.ref or date.isoformat()),
        _STATUSES.get(row.status.name, "pending"),
        _score(row.public_score),
        _score(row.private_score),
        row.file_name or "",
        row.total_bytes or 0,
        row.description or "",
        date.isoformat(timespec="seconds"),
        row.error_description or "",
    )


def _score(text: str | None) -> float | None:
    with suppress(TypeError, ValueError):
        if abs(score := float(text or "")) < float("inf"):
            return score
    return None

"""Kaggle, through its official package. The login and all HTTP are left to that; failures become plain messages."""

import io
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from kaggle_blend.errors import BlendError, warn
from kaggle_blend.store.ledger.entry import Status

PAGE_SIZE = 200
MAX_REASON_LENGTH = 300
# Of silence on a connection, however long the whole transfer takes.
TIMEOUT_SECONDS = 90.0
FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 1.0, 120.0
Answer = TypeVar("Answer")
# A call replaces stdout and a method of `requests` while it runs.
_ONE_CALL = threading.Lock()
_SEND_DATA, _TAKE_FILE = "send the data", "take the submission"
_LOG_IN = (
    "Run `kaggle auth login`; or create a token at https://www.kaggle.com/settings, and set KAGGLE_API_TOKEN to it "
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
        self._api = self._read("check your login", _logged_in)

    def rules(self) -> Rules:
        from kagglesdk.competitions.types.competition_api_service import ApiGetCompetitionRequest

        def describe() -> Any:
            request = ApiGetCompetitionRequest()
            request.competition_name = self.slug
            # The search of `competitions_list` would miss a private competition.
            with self._api.build_kaggle_client() as sdk:
                return sdk.competitions.competition_api_client.get_competition(request)

        found = self._read("describe the competition", describe)
        return Rules(found.evaluation_metric or "", found.max_daily_submissions or 0, found.is_kernels_submissions_only)

    def download(self, folder: Path) -> None:
        download = self._api.competition_download_files
        self._read(_SEND_DATA, partial(download, self.slug, str(folder), force=True, quiet=not sys.stderr.isatty()))

    def upload(self, path: Path, message: str) -> str | None:
        """One attempt. Returns Kaggle's number for the submission, if it gives one."""
        try:
            with _contained():
                answer = self._api.competition_submit(str(path), message, self.slug, quiet=not sys.stderr.isatty())
        except Exception as error:
            raise self._explained(error, _TAKE_FILE) from None
        # The package reports a failed transfer as an answer.
        if not answer.ref and answer.message.startswith("Could not submit"):
            raise Refused(
                f"{path.name} did not reach Kaggle, so nothing was submitted. Check the network, and try again."
            )
        if answer.ref:
            return str(answer.ref)
        return None

    def submissions(self) -> list[Listed]:
        """All of the team's, oldest first."""
        found: dict[str, Listed] = {}
        for page in count(1):
            ask = partial(self._api.competition_submissions, self.slug, page_number=page, page_size=PAGE_SIZE)
            rows = self._read("list the submissions", ask)
            listed = {one.ref: one for one in map(_listed, filter(None, rows or ()))}
            # A short page is no sign of the end, since Kaggle may cap a page's size.
            if listed.keys() <= found.keys():
                break
            found |= listed
        return sorted(found.values(), key=lambda one: (one.date, len(one.ref), one.ref))

    def _read(self, what: str, call: Callable[[], Answer]) -> Answer:
        """A call that is safe to repeat. The package's `with_retry` would wait without limit, and prints its errors."""
        waited, backoff = 0.0, FIRST_BACKOFF_SECONDS
        while True:
            try:
                with _contained():
                    return call()
            except BlendError:
                raise
            except Exception as error:
                pause = _pause_after(error, backoff)
                if pause is None or waited + pause > MAX_BACKOFF_SECONDS:
                    raise self._explained(error, what) from None
            time.sleep(pause)
            waited, backoff = waited + pause, 2 * backoff

    def _explained(self, error: Exception, what: str) -> BlendError:
        """Never with the error's own text, nor chained to it: it may quote a token, or a proxy's password."""
        response = getattr(error, "response", None)
        if response is None:
            return _unanswered(error)
        code, reason = _refusal(response)
        said = f"Kaggle would not {what} ({code}: {reason})."
        if code == 401:
            return Refused(f"{said} Your login is wrong or has expired. {_LOG_IN}")
        if code == 403 and (what == _SEND_DATA or "rules" in reason.lower()):
            return Refused(f"{said} Join the competition and accept its rules at {self._page}/rules, then try again.")
        if code == 403 and what == _TAKE_FILE:
            return Refused(f"{said} Check at {self._page} that you have joined, and that it still takes submissions.")
        if code == 403:
            return Refused(f"{said} Check that {self._page} is open to the account that is logged in.")
        if code == 404:
            return Refused(f"{said} Check that {self._page} exists, and run `init --kaggle SLUG` with the right name.")
        if code == 429:
            return Refused(f"{said} Try again in a few minutes.")
        if code >= 500:
            return BlendError(f"{said} The fault is Kaggle's. Try again in a few minutes.")
        return Refused(said)


@contextmanager
def _contained() -> Iterator[None]:
    """Give the package's requests a timeout, which it has no setting for, and drop what it prints."""
    try:
        from requests.adapters import HTTPAdapter
    except ImportError as error:
        raise _not_installed(error) from None

    def send_in_time(adapter: HTTPAdapter, request: Any, **options: Any) -> Any:
        return send(adapter, request, **options | {"timeout": options.get("timeout") or TIMEOUT_SECONDS})

    with _ONE_CALL, redirect_stdout(printed := io.StringIO()):
        send, HTTPAdapter.send = HTTPAdapter.send, send_in_time
        try:
            yield
        finally:
            HTTPAdapter.send = send
    if "readable by other users" in printed.getvalue():
        warn(f"Other users of this machine can read your Kaggle key. Run `chmod 600 {_key_file()}`.")


def _logged_in() -> Any:
    # With one of these set at its import, the package prints and logs each request, with the key.
    hidden = {name: os.environ.pop(name) for name in ("VERBOSE", "VERBOSE_OUTPUT") if name in os.environ}
    try:
        # Importing the package logs in, and may exit if that fails.
        import kaggle

        # One of our own, since the user's program may have imported the package with those set.
        api = kaggle.KaggleApi()
        api.args = [word for word in api.args if word not in ("--verbose", "-v")]
        api.authenticate()
    except ImportError as error:
        raise _not_installed(error) from None
    except (SystemExit, ValueError) as error:
        # Version 2.0 raises this for a key file that it cannot use.
        if isinstance(error, ValueError) and "in configuration" not in str(error):
            raise
        raise Refused(f"{_why_no_login()} {_LOG_IN}") from None
    finally:
        os.environ.update(hidden)
    return api


def _why_no_login() -> str:
    """The package passes over a dead token and a broken file without a word."""
    if os.environ.get("KAGGLE_API_TOKEN"):
        return "Kaggle does not accept the token in KAGGLE_API_TOKEN: it is wrong or has expired."
    if token_file := next(Path("~/.kaggle").expanduser().glob("access_token*"), None):
        return f"Kaggle does not accept the token in {token_file}: it is wrong or has expired."
    if os.path.exists(_key_file()):
        return f"{_key_file()} is damaged, or lacks the username or the key."
    return "You are not logged in to Kaggle."


def _key_file() -> str:
    # This module stays loaded even if the package's import has exited.
    return sys.modules["kaggle.api.kaggle_api_extended"].KaggleApi.config


def _not_installed(error: ImportError) -> Refused:
    return Refused(
        f"This needs the official kaggle package ({error}). Install it with `pip install kaggle six`, "
        "or upload by hand and type the score in with `record`."
    )


def _pause_after(error: Exception, backoff: float) -> float | None:
    """How long Kaggle wants us to wait. None if waiting would not help."""
    from urllib3 import Retry
    from urllib3.exceptions import InvalidHeader

    response = getattr(error, "response", None)
    if response is None or _refusal(response)[0] != 429:
        return None
    with suppress(KeyError, InvalidHeader):
        return max(backoff, Retry().parse_retry_after(response.headers["Retry-After"]))
    return backoff


def _is_network_error(error: BaseException) -> bool:
    from requests import exceptions

    return isinstance(error, exceptions.ConnectionError | exceptions.Timeout | exceptions.ChunkedEncodingError)


def _unanswered(error: Exception) -> BlendError:
    if _is_network_error(error):
        return BlendError(
            f"Kaggle cannot be reached, or does not answer ({type(error).__name__}). Check the network and any proxy; "
            "in a Kaggle notebook, turn Internet on."
        )
    if isinstance(error, OSError) and error.errno:
        return BlendError(
            f"The kaggle package failed ({os.strerror(error.errno)}). Check the disk, the folder and your login."
        )
    return BlendError(
        f"The kaggle package failed ({type(error).__name__}). Check your token and any proxy's address for stray "
        "characters, or upgrade the package with `pip install -U kaggle`."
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
        _status(row),
        _score(row.public_score),
        _score(row.private_score),
        row.file_name or "",
        row.total_bytes or 0,
        row.description or "",
        date.isoformat(timespec="seconds"),
        row.error_description or "",
    )


def _status(row: Any) -> Status:
    if row.status.name == "ERROR":
        return "rejected"
    if row.status.name != "COMPLETE":
        return "pending"
    if _score(row.public_score) is None and _score(row.private_score) is None:
        return "no score"
    return "scored"


def _score(text: str | None) -> float | None:
    with suppress(TypeError, ValueError):
        if abs(score := float(text or "")) < float("inf"):
            return score
    return None

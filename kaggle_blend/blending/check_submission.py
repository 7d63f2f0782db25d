"""`check FILE`: a submission against the competition's format."""

from pathlib import Path

from kaggle_blend.findings import Finding, InputError
from kaggle_blend.io.files import File
from kaggle_blend.io.table import TableReader
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.submission.validate import SubmissionCheck


def check_submission(path: Path, artifacts: Artifacts) -> list[Finding]:
    submission_format = artifacts.manifest.submission_format
    rows = artifacts.submission_rows if artifacts.has_test else None
    try:
        reader = TableReader(File(path), submission_format.has_header)
        return list(SubmissionCheck(reader, submission_format, rows, artifacts.truth, artifacts.metric).findings())
    except InputError as error:
        return [Finding(error.code, None, str(error), "error")]

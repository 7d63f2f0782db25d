"""`artifacts/original.parquet`: the original data set, under train's names and codes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError
from kaggle_blend.findings import InputError
from kaggle_blend.lazy import pd
from kaggle_blend.store.artifacts import ORIGINAL, Artifacts
from kaggle_blend.store.parquet import ChecksummedParquet, write_parquet

IS_USED = "kaggle_blend:is_used"


@dataclass(frozen=True)
class StoredOriginal:
    """`matched_to` is a key of the columns, target and folds that decided which rows are used."""

    table: pd.DataFrame
    is_used: np.ndarray
    source: str
    report: list[str]
    matched_to: str

    def write(self, artifacts: Artifacts) -> None:
        table = pa.Table.from_pandas(self.table.assign(**{IS_USED: self.is_used}), preserve_index=False)
        info = {"source": self.source, "report": self.report, "matched_to": self.matched_to}
        write_parquet(artifacts.root / ORIGINAL, [table], info)

    @classmethod
    def read(cls, artifacts: Artifacts) -> StoredOriginal | None:
        if not (path := artifacts.root / ORIGINAL).exists():
            return None
        try:
            file = ChecksummedParquet.open(path)
            table = file.read([0])[0].to_pandas()
        except InputError as fault:
            if fault.code != "damaged":
                raise
            raise BlendError(
                f"{artifacts.shown_root / ORIGINAL} is damaged. Run `init` again with --original FILE, or none."
            ) from None
        is_used = table.pop(IS_USED).to_numpy(bool)
        return cls(table, is_used, file.info["source"], file.info["report"], file.info["matched_to"])


def original_report(artifacts: Artifacts) -> list[str]:
    """How well it matched, from the footer alone. Empty if there is no original."""
    if not (path := artifacts.root / ORIGINAL).exists():
        return []
    try:
        return list(ChecksummedParquet.open(path).info["report"])
    except InputError as fault:
        return [str(fault)]

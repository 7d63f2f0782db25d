import json
import tempfile
from pathlib import Path

import pytest

NOTEBOOK = Path(__file__).parents[2] / "notebooks/4_leaderboard.ipynb"


@pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
def test_the_notebook_shows_what_it_says(tmp_path, monkeypatch):
    """In this process, since a kernel takes seconds to start."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    names = {}
    for cell in json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    ledger = names["comp"].submissions().set_index("name")
    assert ledger.index[ledger["surprise"]].tolist() == ["leaky"]
    assert ledger.index[ledger["cv"].isna()].tolist() == ["notebook", "mixed"]
    assert set(names["comp"].final()) == {"first blend", "mixed"}

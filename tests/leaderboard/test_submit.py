"""The real `kaggle` package against the stand-in. Every test counts the uploads."""

import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
from kaggle_stand_in import HANG_UP, HANG_UP_AFTER, SLUG, serving
from simulation import competition, write

import kaggle_blend as kb
from kaggle_blend.leaderboard import submit
from kaggle_blend.leaderboard.client import KaggleClient


@pytest.fixture
def site(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(submit, "FIRST_PAUSE_SECONDS", 0.001)
    with serving(monkeypatch, tmp_path_factory.mktemp("home")) as server:
        yield server


@pytest.fixture
def comp(site):
    comp, _ = competition(rows=200, test_rows=60, models=2, init={"kaggle": SLUG})
    comp.blend("mean").to_csv()
    assert site.calls == []
    return comp


@pytest.fixture
def bundle(site):
    ids, sample = range(40), {"id": range(40, 70), "y": 0.5}
    write({"id": ids, "y": [0, 1] * 20}, {"id": sample["id"]}, sample, "source")
    site.archive = Path(shutil.make_archive("bundle", "zip", "source")).read_bytes()


def test_init_downloads_once_and_asks_for_the_metric(site, bundle, cli):
    facts = json.loads(cli("init", "--kaggle", f"https://www.kaggle.com/competitions/{SLUG}/data", "--json").out)
    assert facts["metric"] == "auc"
    assert sorted(path.name for path in Path("data").iterdir()) == ["sample_submission.csv", "test.csv", "train.csv"]
    site.calls.clear()
    cli("init", "--kaggle", SLUG, "--metric", "logloss")
    assert "logloss" in cli("init", "--kaggle", SLUG).out
    assert site.calls == []


@pytest.mark.parametrize(
    ("faults", "cure"),
    [
        ({"DownloadDataFiles": 403}, f"accept its rules at https://www.kaggle.com/competitions/{SLUG}/rules"),
        ({"GetCompetition": 401}, "KAGGLE_API_TOKEN"),
        ({"GetCompetition": 404}, "with the right name"),
        ({"GetCompetition": HANG_UP}, "Check the network"),
    ],
)
def test_a_failed_init_names_the_cure_and_leaves_nothing(site, cli, faults, cure):
    site.faults = faults
    (line,) = cli("init", "--kaggle", SLUG, code=1).err.splitlines()
    assert cure in line
    assert list(Path().iterdir()) == []


def test_the_k_that_kaggle_leaves_out_comes_from_the_sample(site):
    site.about["evaluationMetric"] = "MAP@{K}"
    write({"id": range(40), "y": list("abcd") * 10}, {"id": range(40, 70)}, {"id": range(40, 70), "y": "a b c"})
    with pytest.warns(kb.BlendWarning, match="taken to mean"):
        assert "map@3" in repr(kb.init(kaggle=SLUG))


def test_an_unknown_metric_is_asked_for_before_the_download(site):
    site.about["evaluationMetric"] = "Host's Own Metric"
    with pytest.raises(kb.BlendError, match=r"Own Metric.*--metric"):
        kb.init(kaggle=SLUG)
    assert "DownloadDataFiles" not in site.calls


def test_no_login(site, monkeypatch, cli):
    monkeypatch.delenv("KAGGLE_KEY")
    # The package's last resort is the `exit` of `site`, which closes stdin.
    monkeypatch.setattr("builtins.exit", sys.exit, raising=False)
    printed = cli("init", "--kaggle", SLUG, code=1)
    assert (printed.out, site.calls) == ("", [])
    assert "not logged in" in printed.err


def test_without_the_stand_in_there_is_no_package(cli):
    assert "pip install kaggle six" in cli("init", "--kaggle", SLUG, code=1).err


def test_the_file_and_the_message_arrive_as_they_are(site, comp, cli):
    site.looks_until_scored, message = 2, '-x "é" $(date) `y` [b]\x1b[2J'
    entry = json.loads(cli("submit", f"--message={message}", "--json").out)
    assert site.received == [Path("submission.csv").read_bytes()]
    assert site.rows[0]["description"].endswith(f"] {message}")
    assert (entry["public"], entry["cv"], entry["left_today"]) == (0.75, comp.blend("mean").score, 4)
    assert "$(date) `y` [b]\\x1b" in cli("submissions").out


def test_scored_content_is_refused_in_any_dress_unless_forced(site, comp):
    comp.submit()
    pd.read_csv("submission.csv")[::-1].to_csv("other.csv.gz", index=False)
    with pytest.raises(kb.BlendError, match=r"scored 0\.75.*--force"):
        comp.submit("other.csv.gz")
    assert len(site.received) == 1
    assert comp.submit("other.csv.gz", force=True)["cv"] == comp.submissions()["cv"][0]
    assert len(site.received) == len(comp.submissions(sync=True)) == 2


def test_a_teammates_upload_of_the_same_content_counts(site, comp):
    comp.submit()
    with pytest.raises(kb.BlendError, match="Nothing was uploaded"):
        kb.init("data", metric="auc", kaggle=SLUG, artifacts="theirs").submit()
    assert len(site.received) == 1


def test_two_scripts_upload_one_file_once(site, comp):
    KaggleClient(SLUG)
    stdout = sys.stdout
    with ThreadPoolExecutor(2) as pool:
        errors = [job.exception() for job in [pool.submit(comp.submit) for _ in range(2)]]
    sys.stdout = stdout
    assert (errors.count(None), len(site.received)) == (1, 1)


def test_a_broken_file_costs_no_call(site, comp):
    pd.read_csv("submission.csv")[1:].to_csv("short.csv", index=False)
    with pytest.raises(kb.BlendError, match="lacks 1 id"):
        comp.submit("short.csv", force=True)
    assert site.calls == []


def test_a_code_competition_and_the_daily_cap(site, comp):
    site.about["isKernelsSubmissionsOnly"] = True
    with pytest.raises(kb.BlendError, match=r"code competition.*load_blend"):
        comp.submit()
    site.about = {"maxDailySubmissions": 1}
    site.add(0.5)
    with pytest.raises(kb.BlendError, match=r"today's 1 submission.*00:00 UTC"):
        comp.submit()
    assert (site.received, comp.submissions()["name"].tolist()) == ([], ["web.csv"])


def test_a_rejection_gives_kaggles_reason(site, comp, cli):
    site.grade = lambda content: "Row 7 is not a number."
    assert "Row 7 is not a number" in cli("submit", code=1).err
    site.grade = lambda content: 0.6
    cli("submit")
    assert comp.submissions()["status"].tolist() == ["rejected", "scored"]


@pytest.mark.parametrize(("call", "fault"), [("blob", 500), ("CreateSubmission", 500), ("CreateSubmission", HANG_UP)])
def test_a_failed_upload_is_not_repeated(site, comp, call, fault):
    site.faults[call] = fault
    with pytest.raises(kb.BlendError):
        comp.submit()
    assert site.calls.count(call) == 1
    site.faults.clear()
    comp.submit()
    assert comp.submissions()[["name", "status"]].values.tolist() == [["submission.csv", "scored"]]


def test_an_upload_whose_answer_was_lost_is_found(site, comp):
    site.faults["CreateSubmission"] = HANG_UP_AFTER
    assert (comp.submit()["public"], len(site.received)) == (0.75, 1)


@pytest.mark.parametrize("when", ["uploading", "pending"])
def test_sync_finds_out_what_happened_after_ctrl_c(site, comp, cli, monkeypatch, when):
    def interrupt(*_):
        raise KeyboardInterrupt

    upload, site.looks_until_scored = KaggleClient.upload, 2
    with monkeypatch.context() as patch:
        if when == "uploading":
            patch.setattr(KaggleClient, "upload", lambda *arguments: interrupt(upload(*arguments)))
        patch.setattr(time, "sleep", interrupt)
        assert "--sync" in cli("submit", code=130).err
    assert comp.submissions()["status"].tolist() == [when]
    assert "still being scored" in cli("submit", code=1).err
    site.looks_until_scored = 0
    (entry,) = json.loads(cli("submissions", "--sync", "--json").out)
    assert (entry["public"], entry["cv"], len(site.received)) == (0.75, comp.blend("mean").score, 1)


def test_sync_reads_every_page_and_knows_uploads_by_hand(site, comp):
    site.page_size, later = 7, datetime.now(UTC) + timedelta(minutes=1)
    for day in range(20):
        site.add(0.5 + day / 100, date=later - timedelta(days=30 - day))
    site.add(0.8, "submission.csv", size=Path("submission.csv").stat().st_size, date=later)["privateScore"] = "0.79"
    comp.submissions(sync=True)
    ledger = comp.submissions(sync=True).set_index("name")
    assert len(ledger) == 21
    assert ledger["cv"].dropna().to_dict() == {"submission.csv": comp.blend("mean").score}
    assert ledger.loc["submission.csv", "private"] == 0.79

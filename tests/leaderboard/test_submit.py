"""The real `kaggle` package against the stand-in. Every test counts the uploads."""

import base64
import io
import json
import shutil
import sys
import time
import traceback
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
from kaggle_stand_in import HANG_UP, HANG_UP_AFTER, SILENCE, SLUG, serving
from simulation import competition, write

import kaggle_blend as kb
from kaggle_blend.leaderboard import client, submit
from kaggle_blend.leaderboard.client import KaggleClient


@pytest.fixture
def site(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(submit, "FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(client, "FIRST_BACKOFF_SECONDS", 0.001)
    # The package's last resort is the `exit` of `site`, which closes stdin.
    monkeypatch.setattr("builtins.exit", sys.exit, raising=False)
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
        ({"GetCompetition": 403}, "open to the account that is logged in"),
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
    printed = cli("init", "--kaggle", SLUG, code=1)
    assert (printed.out, site.calls) == ("", [])
    assert "not logged in" in printed.err and "kaggle auth login" in printed.err


def test_without_the_stand_in_there_is_no_package(cli):
    assert "pip install kaggle six" in cli("init", "--kaggle", SLUG, code=1).err


def test_the_file_and_the_message_arrive_as_they_are(site, comp, cli):
    site.looks_until_scored, message = 2, '-x "é" $(date) `y` [b]\x1b[2J'
    entry = json.loads(cli("submit", f"--message={message}", "--json").out)
    assert site.received == [Path("submission.csv").read_bytes()]
    assert site.rows[0]["description"].endswith(f"] {message}")
    assert (entry["public"], entry["cv"], entry["left_today"]) == (0.75, comp.blend("mean").score, 4)
    assert "$(date) `y` [b]\\x1b" in " ".join(cli("submissions").out.split())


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
    with ThreadPoolExecutor(2) as pool:
        errors = [job.exception() for job in [pool.submit(comp.submit) for _ in range(2)]]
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


def forget_the_package(monkeypatch):
    """It reads its settings once, at import."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "kaggle"]:
        monkeypatch.delitem(sys.modules, name)


@pytest.mark.parametrize("setting", ["VERBOSE", "VERBOSE_OUTPUT", "imported before"])
def test_no_setting_prints_the_key(site, bundle, cli, monkeypatch, setting):
    if setting == "imported before":
        monkeypatch.setattr(type(KaggleClient(SLUG)._api), "args", ["--local", "--verbose"])
    else:
        forget_the_package(monkeypatch)
        monkeypatch.setenv(setting, "1")
    printed = cli("init", "--kaggle", SLUG)
    assert base64.b64encode(b"toy:no-key").decode() not in printed.out + printed.err
    assert KaggleClient(SLUG)._api.args == ["--local"]


def test_an_error_does_not_quote_a_malformed_token(site, monkeypatch):
    monkeypatch.setenv("KAGGLE_API_TOKEN", "made-up\ntoken")
    with pytest.raises(kb.BlendError, match="stray characters") as raised:
        kb.init(kaggle=SLUG)
    assert "Bearer" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(("fault", "said"), [(None, "does not accept the token in KAGGLE_API_TOKEN"), (503, "503")])
def test_a_dead_token_and_an_outage_are_told_apart(site, cli, monkeypatch, fault, said):
    monkeypatch.delenv("KAGGLE_KEY")
    monkeypatch.setenv("KAGGLE_API_TOKEN", "made-up-token")
    site.faults["IntrospectToken"] = fault
    error = cli("init", "--kaggle", SLUG, code=1).err
    assert said in error and "not logged in" not in error and "made-up-token" not in error


def test_a_key_file_that_is_broken_or_open_to_others_is_named(site, bundle, cli, monkeypatch):
    monkeypatch.setattr(type(KaggleClient(SLUG)._api), "config", "kaggle.json")
    monkeypatch.delenv("KAGGLE_KEY")
    (key_file := Path("kaggle.json")).write_text('{"username": "toy", "key": "no-k')
    key_file.chmod(0o644)
    assert "kaggle.json is damaged" in cli("init", "--kaggle", SLUG, code=1).err
    key_file.write_text('{"username": "toy", "key": "no-key"}')
    assert "chmod 600 kaggle.json" in cli("init", "--kaggle", SLUG).err


def test_a_silent_connection_times_out(site, cli, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.05)
    site.faults["GetCompetition"] = SILENCE
    assert "ReadTimeout" in cli("init", "--kaggle", SLUG, code=1).err


def test_a_429_is_waited_out_on_a_read_within_reason_and_never_on_an_upload(site, comp, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    site.add(0.6)
    site.busy, site.retry_after = {"ListSubmissions": 2}, "7"
    assert (comp.submissions(sync=True)["public"].tolist(), pauses) == ([0.6], [7, 7])
    for call, seconds in (("ListSubmissions", "3600"), ("CreateSubmission", "1")):
        site.busy, site.retry_after = {call: 1}, seconds
        with pytest.raises(kb.BlendError, match="429"):
            comp.submit()
    assert (site.received, pauses) == ([], [7, 7])


def test_tables_that_are_packed_twice_are_unpacked(site, bundle):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as outer:
        for name in ("train.csv", "test.csv", "sample_submission.csv", "photos.jpg"):
            with zipfile.ZipFile(inner := io.BytesIO(), "w") as archive:
                archive.writestr(name, Path("source", name).read_bytes() if name.endswith("csv") else b"")
            outer.writestr(f"{Path(name).stem}.zip", inner.getvalue())
    site.archive = packed.getvalue()
    assert len(kb.init(kaggle=SLUG).train) == 40
    assert {path.name for path in Path("data").iterdir()} == {
        *("photos.zip", "sample_submission.csv", "test.csv", "train.csv")
    }


def test_another_competition_is_not_given_the_old_ones_files(comp):
    with pytest.raises(kb.BlendError, match="may hold that competition's files"):
        kb.init(kaggle="other-cup", metric="auc")


def test_a_finished_upload_with_no_score_says_so(site, comp, monkeypatch):
    add = site.add
    monkeypatch.setattr(site, "add", lambda *given: (row := add(*given)).update(publicScore="") or row)
    with pytest.warns(kb.BlendWarning, match="gives no score"):
        assert comp.submit()["status"] == "no score"
    with pytest.raises(kb.BlendError, match="without giving a public score"):
        comp.submit()
    assert len(site.received) == 1


def test_final_passes_over_an_entry_that_a_rescoring_rejects(site, comp):
    rows = [site.add(score, f"{score}.csv") for score in (0.7, 0.8, 0.9)]
    comp.submissions(sync=True)
    rows[2].update(status="ERROR", publicScore="")
    comp.submissions(sync=True)
    assert list(comp.final()) == ["0.8.csv", "0.7.csv"]


def test_sync_joins_a_typed_score_only_to_the_same_file(site, comp):
    pd.read_csv("submission.csv").eval("target = target / 2").to_csv("theirs.csv", index=False)
    comp.record("notebook", public=0.77, test="theirs.csv")
    comp.record("m0", public=0.78)
    size = Path("theirs.csv").stat().st_size
    site.add(0.78)
    site.add(0.77, "theirs.csv", size=size + 1)
    site.add(0.77, "theirs.csv", "by hand", size=size)
    ledger = comp.submissions(sync=True)
    assert dict(zip(ledger["name"], ledger["message"], strict=True)) == {
        "notebook": "by hand",
        "m0": "",
        "web.csv": "",
        "theirs.csv": "",
    }
    assert set(comp.final()) != {"m0", "web.csv"}

"""Other people's prediction files."""

import pickle
import shutil
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulation import competition, write

import kaggle_blend as kb

NAMES = [
    ("oof_{}", "test_{}"), ("{}_oof", "{}_preds"), ("{}_oof_train", "{}_oof_test"), ("{}/oof", "{}/submission"),
    ("train_oof/{}", "test_preds/{}"), ("oof_preds_{}_0.81", "sub_{}_0.82"), ("{}OOF", "{}Test"),
]  # fmt: skip
CSV_STYLES = [
    {},
    {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
    {"sep": "\t"},
    {"index": True},
    {"quoting": 1},
]


def frame_of(values, ids, random):
    if values.ndim == 1:
        columns = {random.choice(["oof", "pred", "target", "0", "nn_prob"]): values}
    else:
        pattern = random.choice(["{}", "prob_{}", "Target_{}", "c{}_v1"])
        columns = {pattern.format(c): values[:, c] for c in random.permutation(values.shape[1])}
    return pd.DataFrame({random.choice(["id", "ID"]): ids, **columns}).sample(frac=1, random_state=random)


def save_somehow(stem, values, ids, random):
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    ending, frame = random.choice(["npy", "csv", "csv", "csv.gz", "parquet", "feather"]), frame_of(values, ids, random)
    if ending == "npy":
        np.save(f"{stem}.npy", values.reshape(len(values), -1) if random.random() < 0.5 else values)
    elif ending.startswith("csv"):
        frame.to_csv(f"{stem}.{ending}", **{"index": False} | CSV_STYLES[random.integers(len(CSV_STYLES))])
    elif ending == "parquet":
        frame.set_index(frame.columns[0]).to_parquet(f"{stem}.parquet")
    else:
        frame.reset_index(drop=True).to_feather(f"{stem}.feather")


def assert_holds(comp, made, names):
    assert sorted(comp.models()["name"]) == sorted(names)
    for name, source in names.items():
        assert comp.load(name).oof == pytest.approx(made.oof[source], rel=1e-12)
        assert comp.load(name).test == pytest.approx(made.test[source], rel=1e-12)


@pytest.mark.parametrize("seed", range(28))
def test_any_layout_written_then_read_gives_the_same_numbers(seed):
    random = np.random.default_rng(seed)
    comp, made = competition(["regression", "binary", "multiclass"][seed % 3], saved=False, models=2)
    folder, (oof_name, test_name) = "theirs" if seed % 2 else "artifacts", NAMES[seed % len(NAMES)]
    for name in made.oof:
        save_somehow(f"{folder}/{oof_name.format(name + 'x')}", made.oof[name], comp.train["id"], random)
        save_somehow(f"{folder}/{test_name.format(name + 'x')}", made.test[name], comp.test["id"], random)
    if folder == "theirs":
        comp.add(folder)
    assert_holds(comp, made, {name + "x" + "_0.81" * ("0.81" in oof_name): name for name in made.oof})


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "csv.zip", "parquet", "feather", "npy", "npz"])
def test_a_cut_or_garbled_file_gives_our_error_and_no_other(ending):
    comp, made = competition(saved=False, rows=100)
    path, frame = Path(f"oof.{ending}"), pd.DataFrame({"id": comp.train["id"], "p": made.oof["m0"]})
    writers = {
        "parquet": frame.to_parquet,
        "feather": frame.to_feather,
        "npy": lambda p: np.save(p, frame["p"]),
        "npz": lambda p: np.savez(p, oof=frame["p"]),
    }
    writers.get(ending, lambda p: frame.to_csv(p, index=False))(path)
    sound, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for attempt in range(60):
        place = int(random.integers(len(sound)) if attempt % 3 else random.integers(140))
        path.write_bytes(sound[:place] + (random.bytes(6) + sound[place + 6 :]) * (attempt % 2))
        try:
            comp.add(name="m", oof=path, overwrite=True)
        except kb.BlendError:
            refused += 1
    assert refused >= 30


SPREADSHEET_HABITS = {
    "title": lambda text, _: "Results of run 7\n\n" + text,
    "padded title": lambda text, sep: f"Results{sep * text.splitlines()[0].count(sep)}\n" + text,
    "empty rows": lambda text, sep: text.replace("\n", f"\n\n{sep * text.splitlines()[0].count(sep)}\n", 3) + "\n\n",
    "upper case": lambda text, _: text.splitlines()[0].upper() + text[text.index("\n") :],
    "windows": lambda text, _: "\ufeff" + text.replace("\n", "\r\n"),
    "separator hint": lambda text, sep: f"sep={sep}\n" + text,
    "trailing separator": lambda text, sep: text.replace("\n", sep + "\n"),
}


@pytest.mark.parametrize("habit", SPREADSHEET_HABITS)
@pytest.mark.parametrize("style", [{"sep": ","}, {"sep": ";", "decimal": ","}], ids=["comma", "semicolon"])
def test_spreadsheet_habits_change_nothing(habit, style):
    clean, made = competition("regression", saved=False, init={"artifacts": "clean"})
    frames = {
        "train": clean.train,
        "test": clean.test,
        "oof": pd.DataFrame({"id": clean.train["id"], "p": made.oof["m0"]}),
    }
    texts = {
        name: SPREADSHEET_HABITS[habit](frame.to_csv(index=False, **style), style["sep"])
        for name, frame in frames.items()
    }
    comp = kb.init(write(texts["train"], texts["test"], folder="saved"), metric="rmse")
    Path("oof.csv").write_text(texts["oof"], encoding="utf-8", newline="")
    assert np.array_equal(comp.train.to_numpy(), clean.train.to_numpy())
    assert comp.add(name="m", oof="oof.csv")["score"][0] == clean.score(made.oof["m0"])


@pytest.mark.parametrize("header", ["", "pred\n"])
@pytest.mark.parametrize("decimal", [".", ","])
def test_one_column_of_numbers(header, decimal):
    comp, made = competition(saved=False)
    Path("oof.csv").write_text(header + "\n".join(f"{p:.9f}".replace(".", decimal) for p in made.oof["m0"]))
    assert comp.add(name="m", oof="oof.csv")["score"][0] == pytest.approx(comp.score(made.oof["m0"]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,p\n1,0.5\n".encode("utf-16"), "not UTF-8"),
        (b"id,p\n100,0.5\n101,0.5\n102,0,5\n103,1", "3 cells where the header has 2"),
        (b"", "empty"),
        (b"id,p,p\n1,2,3", "twice"),
    ],
)
def test_a_csv_that_cannot_be_read_names_the_cause(content, message):
    Path("oof.csv").write_bytes(content)
    with pytest.raises(kb.BlendError, match=f"oof.csv.*{message}"):
        competition(saved=False)[0].add(name="m", oof="oof.csv")


def test_wide_files_neighbours_and_orphans():
    comp, made = competition(saved=False)
    shutil.copytree("data", "theirs")
    folds = pd.read_parquet("artifacts/folds.parquet")["fold"]
    wide = comp.train.assign(kfold=folds, oof_a=made.oof["m0"], oof_b=made.oof["m1"])
    wide.sort_values("kfold").to_csv("theirs/oof_stack.csv")
    pd.DataFrame({"pred_b": made.test["m1"], "pred_a": made.test["m0"]}).to_csv("theirs/test_stack.csv", index=False)
    np.savez(
        "theirs/nn.npz", oof=made.oof["m2"][::-1], oof_ids=comp.train["id"][::-1], test=[made.test["m2"]] * 5, y=made.y
    )
    for name, values in {
        "y_true": made.y,
        "folds": folds,
        "oof_lonely": made.oof["m3"],
        "X_train": np.ones((600, 4)),
        "X_test": np.ones((300, 4)),
    }.items():
        np.save(f"theirs/{name}.npy", values)
    pd.DataFrame({"feature": ["x"], "gain": [1.0]}).to_csv("theirs/importance.csv")
    before = {path: path.read_bytes() for path in Path("theirs").iterdir()}
    first = comp.add("theirs")
    assert_holds(comp, made, {"stack_a": "m0", "stack_b": "m1", "nn": "m2"})
    assert first["note"].str.contains("'lonely'.*no test file").sum() == 1
    assert set(comp.add("theirs")["status"]) == {"already there", "skipped"}
    assert len(comp.models()) == 3
    assert before == {path: path.read_bytes() for path in Path("theirs").iterdir()}


def test_two_authors_models_of_one_name_both_survive():
    comp, made = competition(saved=False)
    for author, source in (("ann", "m0"), ("bob", "m1")):
        Path(author).mkdir()
        np.save(f"{author}/oof_lgbm.npy", made.oof[source])
        np.save(f"{author}/test_lgbm.npy", made.test[source])
    comp.add("ann", "bob")
    assert_holds(comp, made, {"lgbm": "m0", "bob_lgbm": "m1"})


@pytest.mark.parametrize("kind", ["regression", "binary", "multiclass"])
def test_a_teammates_artifacts_join_by_id_and_label(kind):
    comp, made = competition(kind, saved=False)
    write(comp.train[::-1], comp.test[::-1], folder="mate/data")
    mate = kb.init(
        "mate/data",
        metric="rmse" if kind == "regression" else "logloss",
        artifacts="mate/artifacts",
        positive=0 if kind == "binary" else None,
    )
    flip = (lambda p: 1 - p) if kind == "binary" else np.asarray
    mate.save("theirs", oof=flip(made.oof["m0"][::-1]), test=flip(made.test["m0"][::-1]))
    comp.add("mate/artifacts")
    assert comp.load("theirs").oof == pytest.approx(made.oof["m0"])
    assert comp.load("theirs").test == pytest.approx(made.test["m0"])
    assert [finding.code for finding in comp.check()] == ["other-folds"]


def test_two_readings_are_not_guessed_between():
    comp, made = competition("multiclass", saved=False)
    pd.DataFrame(made.oof["m0"][:, ::-1], columns=list("uvw")).to_csv("oof.csv", index=False)
    with pytest.raises(kb.BlendError, match="--classes"):
        comp.add(name="m", oof="oof.csv")
    assert comp.add(name="m", oof="oof.csv", classes=["2", "1", "0"])["score"][0] == comp.score(made.oof["m0"])
    Path("theirs").mkdir()
    for name, values in {"oof_a": made.oof["m1"], "test_a": made.test["m1"], "sub_a": made.test["m2"]}.items():
        np.save(f"theirs/{name}.npy", values)
    with pytest.raises(kb.BlendError, match=r"two files.*--oof"):
        comp.add("theirs")


def test_a_column_can_be_chosen_from_a_wide_file():
    comp, made = competition(saved=False)
    pd.DataFrame(made.oof).to_csv("a.csv", index=False)
    pd.DataFrame({"target": made.test["m2"]}).to_csv("b.csv", index=False)
    with pytest.raises(kb.BlendError, match="--column"):
        comp.add(name="m", oof="a.csv", test="b.csv")
    comp.add(name="m", oof="a.csv", test="b.csv", column="m2")
    assert_holds(comp, made, {"m": "m2"})


def test_rows_in_fold_order_without_ids():
    comp, made = competition(saved=False)
    frame = pd.DataFrame({"target": made.y, "pred": made.oof["m0"]}).sample(frac=1, random_state=0)
    frame.to_csv("with_index.csv")
    assert comp.add(name="m", oof="with_index.csv")["score"][0] == comp.score(made.oof["m0"])
    frame.to_csv("without.csv", index=False)
    with pytest.raises(kb.BlendError, match="target in another order"):
        comp.add(name="n", oof="without.csv")


def test_ids_that_overlap_or_were_respelt():
    ids, values = [f"{n:03}" for n in range(40)], np.arange(40.0)
    comp = kb.init(write({"id": ids, "y": values}, {"id": ids}), metric="rmse")
    pd.DataFrame({"id": np.arange(40.0), "p": values + 0.5})[::-1].to_csv("artifacts/a_oof.csv", index=False)
    pd.DataFrame({"id": ids, "p": values + 1}).to_csv("artifacts/a_preds.csv", index=False)
    assert [part.tolist() for part in comp.load("a")] == [(values + 0.5).tolist(), (values + 1).tolist()]


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung").absolute(),)


@pytest.mark.parametrize("name", ["oof.pkl", "oof.npy", "objects.npy", "objects.npz"])
def test_pickles_are_never_opened(name):
    if name.startswith("oof"):
        Path(name).write_bytes(pickle.dumps(Trap()))
    else:
        (np.save if name.endswith("npy") else np.savez)(name, np.array([Trap()], object))
    with pytest.raises(kb.BlendError, match=r"pickled.*np\.save"):
        competition(saved=False)[0].add(name="m", oof=name)
    assert not Path("sprung").exists()


def test_an_array_that_claims_to_be_huge_is_refused_at_once():
    with open("oof.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with pytest.raises(kb.BlendError, match="the limit is"):
        competition(saved=False)[0].add(name="m", oof="oof.npy")


def write_pair(oof, test, folder="theirs", **options):
    Path(folder).mkdir(exist_ok=True)
    for name, part in (("oof_m", oof), ("test_m", test)):
        pd.DataFrame(part).to_csv(f"{folder}/{name}.csv", **{"index": False} | options)


def wide(comp, made, part, names):
    ids, values = (comp.train["id"], made.oof) if part == "oof" else (comp.test["id"], made.test)
    return pd.DataFrame({"id": ids} | {name: values[source] for name, source in names.items()})


@pytest.mark.parametrize(
    "tests",
    [
        {"test_prediction_parts": {"net": "m1", "tree": "m0"}, "submission_last": {"target": "m2"}},
        {"test_parts": {"NET": "m1", "TREE": "m0"}, "submission_stack": {"target": "m2"}},
        {"test_stack": {"pred_net": "m1", "pred_tree": "m0"}, "submission_stack": {"target": "m2"}},
        {"sub_net": {"target": "m1"}, "sub_tree": {"target": "m0"}},
    ],
)
def test_a_wide_file_finds_its_test_files_by_its_columns(tests):
    comp, made = competition(saved=False)
    Path("theirs").mkdir()
    wide(comp, made, "oof", {"tree": "m0", "net": "m1"}).to_csv("theirs/oof_stack.csv", index=False)
    for name, columns in tests.items():
        wide(comp, made, "test", columns).to_csv(f"theirs/{name}.csv", index=False)
    outcome = comp.add("theirs")
    assert_holds(comp, made, {"stack_tree": "m0", "stack_net": "m1"})
    assert (outcome["status"] == "skipped").sum() == sum(name.startswith("submission") for name in tests)


@pytest.mark.parametrize("tests", [["test_v2"], ["test_first", "test_second"]])
def test_wide_files_of_other_runs_are_not_paired(tests):
    comp, made = competition(saved=False)
    Path("theirs").mkdir()
    wide(comp, made, "oof", {"tree": "m0", "net": "m1"}).to_csv("theirs/oof_v1.csv", index=False)
    for name in tests:
        wide(comp, made, "test", {"tree": "m2", "net": "m3"}).to_csv(f"theirs/{name}.csv", index=False)
    with pytest.raises(kb.BlendError, match="no test file with its columns 'tree', 'net'"):
        comp.add("theirs")


@pytest.mark.parametrize("key", ["ids", "PassengerId", "who"])
@pytest.mark.parametrize("kind", ["U", "S"])
def test_text_ids_in_an_npz(key, kind):
    ids, values = np.array([f"{n:04}_01" for n in range(80)]), np.arange(80.0)
    comp = kb.init(write({"who": ids[:50], "y": values[:50]}, {"who": ids[50:]}), metric="rmse", id="who")
    np.savez("m_oof.npz", pred=values[49::-1] + 1, **{key: ids[49::-1].astype(kind)})
    np.savez("m_test.npz", pred=[values[:49:-1]] * 2, **{key: ids[:49:-1].astype(kind)})
    comp.add("m_oof.npz", "m_test.npz")
    assert [part.tolist() for part in comp.load("m")] == [(values[:50] + 1).tolist(), values[50:].tolist()]
    np.savez("n.npz", oof=values[:50], ids=ids[:50].astype(object))
    with pytest.raises(kb.BlendError, match=r"pickled.*np.asarray\(ids, str\)"):
        comp.add(name="n", oof="n.npz")


def test_true_values_in_an_npz_check_the_order():
    comp, made = competition(saved=False)
    np.savez("m.npz", oof=made.oof["m0"][::-1], y_true=made.y[::-1], test=made.test["m0"])
    with pytest.raises(kb.BlendError, match="target in another order"):
        comp.add("m.npz")


def test_links_are_followed_once_and_all_that_is_passed_over_is_listed(monkeypatch):
    comp, made = competition(saved=False)
    for folder in ("theirs/.cache", "theirs/images", "elsewhere"):
        Path(folder).mkdir(parents=True)
    for link, target in {"theirs/nn": "../elsewhere", "elsewhere/back": "../theirs", "theirs/up": ".."}.items():
        Path(link).symlink_to(target)
    Path("theirs/gone.csv").symlink_to("nowhere")
    for name, values in {"oof": made.oof["m0"], "test": made.test["m0"], "test_pred": made.test["m0"]}.items():
        np.save(f"elsewhere/{name}.npy", values)
    for name in ("._oof.npy", "notes.txt", "more.zip", *(f"images/{n}.png" for n in range(150))):
        Path("theirs", name).touch()
    monkeypatch.setenv("HOME", str(Path.cwd()))
    outcome = comp.add("~/theirs")
    assert_holds(comp, made, {"nn": "m0"})
    skipped = {Path(row.source).name: row.note for row in outcome.itertuples() if row.status == "skipped"}
    reasons = {
        "._oof.npy": "macOS", ".cache": "hidden", "notes.txt": "not named as", "more.zip": "Unpack", "up": "links",
        "back": "links", "gone.csv": "broken link", "0.png": "149 more", "test_pred.npy": "same rows",
    }  # fmt: skip
    assert skipped.keys() == reasons.keys()
    assert all(reason in skipped[name] for name, reason in reasons.items())


@pytest.mark.parametrize("names", [("prediction_label", "prediction_score"), ("Label", "Score"), ("pred", "conf")])
@pytest.mark.parametrize("labels", [(0, 1), (1, 2), ("no", "yes")])
def test_a_label_and_its_confidence_become_a_probability(names, labels):
    comp, made = competition(saved=False, init={"artifacts": "plain"})
    labels = np.array(labels)
    write(comp.train.assign(target=labels[made.y]), comp.test, folder="spelt")
    comp = kb.init("spelt", metric="auc")
    parts = (made.oof["m0"], made.test["m0"])
    write_pair(*({names[0]: labels[(p > 0.5) * 1], names[1]: np.maximum(p, 1 - p)} for p in parts))
    comp.add("theirs")
    assert_holds(comp, made, {"m": "m0"})


def test_a_probability_beside_its_decision_stays_a_probability():
    comp, made = competition(saved=False)
    high = 0.5 + made.oof["m0"] / 2
    comp.save("m", oof=pd.DataFrame({"pred": (high > 0.7) * 1, "score": high}))
    assert comp.load("m").oof == pytest.approx(high)


def test_the_confidence_of_one_of_several_classes_is_refused():
    comp, made = competition("multiclass", saved=False)
    p = made.oof["m0"]
    with pytest.raises(kb.BlendError, match="raw_score=True"):
        comp.save("m", oof=pd.DataFrame({"prediction_label": p.argmax(1), "prediction_score": p.max(1)}))


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
@pytest.mark.parametrize("spelling", ["X{0}", "V{1}", "X{1}"])
def test_class_columns_as_r_names_them(kind, spelling):
    comp, made = competition(kind, saved=False, columns={"V1": np.ones(600)})

    def frame(p):
        p = np.c_[1 - p, p] if p.ndim == 1 else p
        names = [spelling.format(c, c + 1) for c in range(p.shape[1])]
        return pd.DataFrame(p, columns=names, index=np.arange(len(p)) + 1).iloc[:, ::-1]

    write_pair(frame(made.oof["m0"]), frame(made.test["m0"]), index=True, quoting=2)
    comp.add("theirs")
    assert_holds(comp, made, {"m": "m0"})


def test_a_vector_as_r_writes_it():
    comp, made = competition(saved=False)
    write_pair(*(pd.DataFrame({"x": p}, np.arange(len(p)) + 1) for p in (made.oof["m0"], made.test["m0"])), index=True)
    comp.add("theirs")
    assert_holds(comp, made, {"m": "m0"})


@pytest.mark.parametrize("header", ["", "id,pred"])
def test_ids_and_predictions_as_numpy_writes_them(header):
    comp, made = competition(saved=False)
    for name, ids, p in (("oof", comp.train["id"], made.oof["m0"]), ("test", comp.test["id"], made.test["m0"])):
        np.savetxt(f"{name}_m.csv", np.c_[ids, p][::-1], delimiter=",", header=header)
    comp.add("oof_m.csv", "test_m.csv")
    assert_holds(comp, made, {"m": "m0"})


def test_decimals_are_numbers():
    comp, made = competition(saved=False)
    ids, p = ([Decimal(str(value)) for value in column] for column in (comp.train["id"], made.oof["m0"].round(6)))
    pd.DataFrame({"id": ids, "p": p})[::-1].to_parquet("oof.parquet", index=False)
    comp.add(name="m", oof="oof.parquet")
    assert comp.load("m").oof.tolist() == made.oof["m0"].round(6).tolist()


@pytest.mark.parametrize("shape", [np.asarray, np.transpose, lambda p: pd.DataFrame(p.T).add_prefix("fold_")])
def test_folds_are_averaged_in_log_space_under_rmsle(shape):
    comp, made = competition("regression", "rmsle", saved=False)
    folds = shape(np.array([np.full(300, 0.0), np.full(300, 3.0)]))
    np.save("oof.npy", made.oof["m0"])
    test = "test.npy" if isinstance(folds, np.ndarray) else "test.csv"
    if isinstance(folds, np.ndarray):
        np.save(test, folds)
    else:
        folds.to_csv(test, index=False)
    comp.add(name="m", oof="oof.npy", test=test)
    assert comp.load("m").test == pytest.approx(np.ones(300))


@pytest.mark.parametrize(
    ("kind", "names", "has_id", "one_test_file"),
    [
        ("binary", ["0.9512", "0.9487"], False, True),
        ("regression", ["0", "1", "2"], True, False),
        ("ordinal", ["3", "4", "5", "6"], True, True),
    ],
)
def test_model_columns_may_be_named_by_numbers(kind, names, has_id, one_test_file):
    comp, made = competition(kind, saved=False, models=len(names))
    Path("wide").mkdir()
    oof, test = (pd.DataFrame(dict(zip(names, part.values(), strict=True))) for part in (made.oof, made.test))
    oof.set_index(comp.train["id"]).to_csv("wide/oof.csv", index=has_id)
    for name, part in ({"": test} if one_test_file else {f"_{name}": test[name] for name in names}).items():
        part.set_axis(comp.test["id"]).to_csv(f"wide/test{name}.csv", index=has_id)
    comp.add("wide")
    for name in names:
        assert np.r_[*comp.load(f"wide_{name}")] == pytest.approx(np.r_[oof[name], test[name]])

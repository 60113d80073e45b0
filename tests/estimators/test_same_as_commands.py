"""An estimator given a frame does what `dtmpm fit` does with that frame's file."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dtmpm import MPM, TMPM, AutoLabeler, DtmpmWarning, InputError, LargeMargin, load_model, save_model
from dtmpm.data.readers.frames import as_frame, recognised
from dtmpm.data.readers.options import TableOptions

N = 240
RNG = np.random.default_rng(5)
TRUTH = np.arange(N) % 2
KINDS = np.array(["ham", "spam"], object)[TRUTH]
Y = pd.Series(KINDS).where(np.arange(N) < 24)
NUMBERS = pd.DataFrame((RNG.normal(size=(N, 3)) + 2.5 * TRUTH[:, None]).round(3), columns=list("abc"))
GAPS = NUMBERS.mask(RNG.random(NUMBERS.shape) < 0.1)
TEXTS = [" ".join(RNG.choice([f"w{8 * kind + word}" for word in range(10)], 9)) for kind in TRUTH]
MIXED = GAPS.assign(
    colour=RNG.choice(["red", "Red ", "blue", "n/a"], N),
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(300, size=N), "D"),
    price=[f"${value:,}" for value in RNG.integers(5000, size=N)],
)
TABLES = {"numbers": NUMBERS, "gaps": GAPS, "mixed": MIXED, "prose": NUMBERS.assign(note=TEXTS)}
ESTIMATORS = {"auto": AutoLabeler(), "tmpm": TMPM(), "mpm": MPM(), "hinge": LargeMargin(loss="hinge")}


def by_command(dtmpm, table, y, options=""):
    table.assign(kind=y).to_csv("table.csv", index=False)
    return dtmpm.json(f"fit table.csv --label kind --out run {options}"), dtmpm.export("run")


def fitted(estimator, X, y):
    """Also return the warnings."""
    with warnings.catch_warnings(record=True, action="always", category=DtmpmWarning) as caught:
        return estimator.fit(X, y), [note.message for note in caught if note.category is DtmpmWarning]


@pytest.mark.parametrize(
    ("method", "table"),
    [*(("auto", name) for name in TABLES), ("tmpm", "gaps"), ("mpm", "mixed"), ("hinge", "numbers")],
)
def test_the_labels_probabilities_and_summary_agree(dtmpm, method, table):
    summary, exported = by_command(dtmpm, TABLES[table], Y, f"--method {method}")
    model, _ = fitted(ESTIMATORS[method], TABLES[table], Y)
    assert model.transduction_.tolist() == exported["label"].tolist()
    np.testing.assert_allclose(
        model.predict_proba(TABLES[table]).max(axis=1)[24:], exported["probability"][24:], atol=2e-3
    )
    assert summary.keys() - model.summary_.keys() <= {
        "seconds",
        "input",
        "options",
        "parameters",
        "seed",
        "versions",
        "finished",
        "out",
        "changed",
        "changed_since",
        "expected_accepted_share",
        "leading_features",
    }
    for key in ("rows", "features", "labeled", "classes", "labeled_counts", "counts", "method", "warnings"):
        assert model.summary_[key] == summary[key]
    assert load_model("run").summary_["counts"] == summary["counts"]


@pytest.mark.parametrize("held", [lambda X: X, np.array, lambda X: dd.from_pandas(X, 3), pa.table])
@pytest.mark.parametrize("training", [NUMBERS, GAPS], ids=["complete", "gaps"])
def test_a_gap_is_its_columns_mean_in_training(held, training, tmp_path):
    model = MPM(reg=0.1).fit(held(training), Y)
    expected = (
        MPM(reg=0.1).fit(training.fillna(training.mean()), Y).decision_function(GAPS.fillna(training.mean()))
    )
    save_model(model, tmp_path / "model")
    np.testing.assert_allclose(
        load_model(tmp_path / "model").decision_function(held(GAPS)), expected, atol=1e-9
    )


def test_an_empty_column_does_no_harm_and_an_infinity_is_no_gap():
    model = MPM(reg=0.1).fit(NUMBERS.assign(d=np.nan), Y)
    np.testing.assert_allclose(model.coef_[0], [*MPM(reg=0.1).fit(NUMBERS, Y).coef_[0], 0], atol=1e-9)
    with pytest.raises(ValueError, match="infinity"):
        model.predict(GAPS.assign(d=np.inf))


def test_columns_of_numbers_are_matched_by_name():
    model = MPM(reg=0.1).fit(NUMBERS, Y)
    assert model.predict(MIXED.assign(**NUMBERS).iloc[:, ::-1]).tolist() == model.predict(NUMBERS).tolist()


def test_labels_are_spelt_by_one_rule(dtmpm):
    y = Y.fillna("?")
    y[:4], y[100:103] = ["Ham", "SPAM", "ham ", "spam."], ["", " ", "n/a"]
    summary, exported = by_command(dtmpm, NUMBERS, y, "--method mpm")
    model, _ = fitted(MPM(), NUMBERS, y)
    assert model.classes_.tolist() == summary["classes"] == ["ham", "spam"]
    assert model.transduction_.tolist() == exported["label"].tolist()
    assert model.score(NUMBERS, np.char.upper(KINDS.astype(str))) == np.mean(model.predict(NUMBERS) == KINDS)
    assert model.score(NUMBERS, ["eggs"] * N) == 0


@pytest.mark.parametrize(("spellings", "classes"), [("keep", ["AA", "Aa", "b"]), ("merge", ["AA", "b"])])
def test_spellings_that_are_alike_can_be_kept_apart(dtmpm, spellings, classes):
    y = pd.Series(np.resize(["AA", "b", "Aa", "b", "AA", "b"], N)).where(Y.notna())
    summary, _ = by_command(dtmpm, NUMBERS, y, f"--method mpm --spellings {spellings}")
    model, _ = fitted(MPM(spellings=spellings), NUMBERS, y)
    assert model.classes_.tolist() == sorted(summary["classes"]) == classes


@pytest.mark.parametrize("word", ["none", "unknown", "pending"])
def test_a_common_class_is_no_marker_where_most_rows_are_blank(dtmpm, word):
    y = pd.Series(np.resize([word, "a", word, "b", word], N)).where(Y.notna())
    summary, _ = by_command(dtmpm, NUMBERS, y, "--method mpm")
    model, doubts = fitted(MPM(), NUMBERS, y)
    assert (model.classes_.tolist(), len(doubts)) == (summary["classes"], len(summary["warnings"]))


def test_masked_values_are_gaps():
    X, y = np.ma.masked_equal(GAPS.fillna(-9), -9), np.ma.masked_where(Y.isna(), TRUTH)
    np.testing.assert_allclose(MPM(reg=0.1).fit(X, y).coef_, MPM(reg=0.1).fit(GAPS, Y).coef_)


@pytest.mark.parametrize("held", [lambda X: X, lambda X: dd.from_pandas(X, 3)], ids=["pandas", "dask"])
@pytest.mark.parametrize("extra", [range(N), [f"k{row}" for row in range(N)]], ids=["counter", "key"])
def test_the_same_doubts_are_raised_in_pythons_words(dtmpm, held, extra):
    table = NUMBERS.assign(extra=extra)
    summary, _ = by_command(dtmpm, table, Y, "--method mpm")
    model, (doubt,) = fitted(MPM(), held(table), Y)
    (printed,) = summary["warnings"]
    assert "'extra'" in doubt.problem
    assert printed.startswith(doubt.problem)
    assert "--id" in printed
    assert "--" not in str(doubt)
    assert model.summary_["warnings"] == [str(doubt)]


@pytest.mark.parametrize(
    "held", [list, tuple, np.array, pd.Series, lambda texts: dd.from_pandas(pd.Series(texts), 2)]
)
def test_a_list_of_strings_is_text(held):
    model = MPM(reg=1.0).fit(held(TEXTS), Y)
    assert np.mean(np.asarray(model.transduction_) == KINDS) > 0.97
    assert np.asarray(model.predict(held(["w0 w1 w2", "w15 w16 w17"]))).tolist() == ["ham", "spam"]
    assert model.predict_proba([None]).shape == (1, 2)


def test_a_run_on_one_column_of_text_predicts_a_list(dtmpm):
    _, exported = by_command(dtmpm, pd.DataFrame({"body": TEXTS}), Y, "--method mpm --text body")
    assert load_model("run").predict(TEXTS)[24:].tolist() == exported["label"][24:].tolist()


def test_a_lazy_error_and_a_setting_are_worded_for_python():
    scores = MPM().fit(MIXED, Y).decision_function(dd.from_pandas(MIXED.assign(a="big"), 2))
    with pytest.raises(InputError, match=r"'big'\. Correct it, or replace it with NaN"):
        scores.compute()
    with pytest.raises(InputError, match="give y two classes"):
        TMPM(class_ratio=0.5).fit(NUMBERS, np.arange(N) % 3)


@pytest.mark.parametrize(
    ("label", "marker", "unlabeled", "rest"),
    [("ham", None, -1, "not ham"), ("ham", -1, -1, "not ham"), (1, 0, 0, 0), (True, None, -1, False)],
)
def test_the_rest_of_a_single_class_is_found(label, marker, unlabeled, rest, tmp_path):
    y = [label if kind == "ham" else marker for kind in Y]
    model, doubts = fitted(AutoLabeler(unlabeled=unlabeled, curved=False), NUMBERS, y)
    assert model.classes_.tolist() == sorted([rest, label])
    assert np.mean(model.transduction_ == np.array([label, rest])[TRUTH]) > 0.9
    assert [str(doubt)[:14] for doubt in doubts] == ["Only one class"]
    save_model(model, tmp_path / "model")
    assert load_model(tmp_path / "model").predict(NUMBERS).tolist() == model.predict(NUMBERS).tolist()


@pytest.mark.parametrize(
    ("estimator", "label", "marker", "advice"),
    [
        (AutoLabeler(), 1, -1, "unlabeled="),
        (AutoLabeler(), 0, None, "call it 1"),
        (MPM(), 1, None, "each class"),
    ],
)
def test_a_single_class_is_refused_where_it_may_be_a_slip(estimator, label, marker, advice):
    with pytest.raises(InputError, match=advice):
        estimator.fit(NUMBERS, [label if kind == "ham" else marker for kind in Y])


@pytest.mark.parametrize("setting", [{"goal": "balanced"}, {"curved": False}], ids=str)
def test_the_automatic_methods_settings_agree(dtmpm, setting):
    X, y = (
        NUMBERS - 1.5 * TRUTH[:, None],
        pd.Series(KINDS).where((np.arange(N) < 90) & (np.arange(N) % 6 != 1)),
    )
    ((name, value),) = setting.items()
    summary, exported = by_command(dtmpm, X, y, f"--set {name}={value}")
    model, _ = fitted(AutoLabeler(**setting), X, y)
    assert summary["parameters"][name] == value
    assert model.transduction_.tolist() == exported["label"].tolist()
    assert [each["name"] for each in model.candidates_] == [each["name"] for each in summary["candidates"]]


COLOURED = NUMBERS.assign(colour=MIXED["colour"])


@pytest.mark.parametrize(
    "held",
    [
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_records(index=False),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
    ],
    ids=["records", "columns", "structured", "objects", "rows"],
)
def test_a_table_may_be_held_in_any_usual_way(held):
    scores = MPM(reg=0.1).fit(held(COLOURED), Y).decision_function(held(COLOURED))
    np.testing.assert_allclose(scores, MPM(reg=0.1).fit(COLOURED, Y).decision_function(COLOURED))


@pytest.mark.parametrize(
    "held",
    [
        iter,
        pd.Index,
        pd.array,
        pd.Categorical,
        pa.array,
        lambda texts: [*texts[:-1], 42],
        lambda texts: np.array(texts, bytes),
    ],
)
def test_texts_may_be_held_in_any_usual_way(held):
    frame, options = as_frame(recognised(held(TEXTS)), TableOptions())
    assert (frame["text"].tolist()[:-1], options.text) == (TEXTS[:-1], ("text",))


def test_one_string_is_not_taken_for_rows():
    with pytest.raises(InputError, match="in a list"):
        MPM().fit("table.csv", Y)
    with pytest.raises(InputError, match="each row"):
        MPM().fit(NUMBERS, "kind")


@pytest.mark.parametrize("held", [lambda y: pd.array(y, "Int64"), pd.Categorical, pa.array])
def test_whole_numbers_with_gaps_stay_whole(held):
    y = held([2**53 + int(kind) if row < 24 else None for row, kind in enumerate(TRUTH)])
    assert MPM(reg=0.1).fit(NUMBERS, y).classes_.tolist() == [2**53, 2**53 + 1]


@pytest.mark.parametrize(("dtype", "cast"), [(np.uint8, 255), (np.int64, -(2**63))])
def test_a_marker_that_a_cast_changed_is_pointed_out(dtype, cast):
    y = np.where(Y.isna(), cast, TRUTH).astype(dtype)
    with pytest.raises(DtmpmWarning, match=f"unlabeled={cast}"):
        MPM(reg=0.1).fit(NUMBERS, y)
    assert MPM(reg=0.1, unlabeled=cast).fit(NUMBERS, y).classes_.tolist() == [0, 1]

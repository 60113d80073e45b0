"""What changed in new rows is named by its column, and chance is not."""

import numpy as np
import pandas as pd
import pytest

from dtmpm.trust.drift import class_drifts
from tests.projects import customers

TABLE, TRUTH = customers(3_000)
NEW = customers(3_000, seed=1)[0]


@pytest.fixture
def drifts(dtmpm):
    TABLE.assign(churn=TRUTH.where(np.arange(3_000) < 40).to_numpy()).to_csv("old.csv", index=False)
    dtmpm("fit old.csv --id key --label churn --out run")

    def found(table):
        table.to_csv("new.csv", index=False)
        return [each["message"] for each in dtmpm.json("predict run new.csv --out out.csv").get("drift", [])]

    return found


def test_another_sample_of_the_same_rows_is_no_drift(drifts):
    assert drifts(NEW) == []


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("months", NEW["months"] * 30),
        ("months", NEW["months"].where(NEW.index % 2 == 0)),
        ("plan", NEW["plan"].replace("plus", "premium")),
    ],
    ids=["units", "blanks", "category"],
)
def test_a_changed_column_is_named(drifts, column, values):
    found = drifts(NEW.assign(**{column: values}))
    assert [name for name in ("calls", "months", "plan") if any(name in each for each in found)] == [column]


def fitted_and_watched(dtmpm, old, truth, new):
    """Return whether each change in the new rows harms, by column."""
    old.assign(label=np.where(np.arange(len(old)) < 100, truth, "")).to_csv("old.csv", index=False)
    new.to_csv("new.csv", index=False)
    dtmpm("fit old.csv --label label --out run")
    found = dtmpm.json("predict run new.csv --out out.csv").get("drift", [])
    return {each["column"]: each["is_harmful"] for each in found}


def orders(seed):
    """The class follows `size` and `kind`. `noise` and `shop` say nothing."""
    rng = np.random.default_rng(seed)
    size, kind = rng.uniform(10, 20, 1_000).round(2), rng.choice(["a", "b", "c"], 1_000)
    noise, shop = rng.normal(50, 5, 1_000).round(2), rng.choice(["north", "south"], 1_000)
    table = pd.DataFrame({"size": size, "kind": kind, "noise": noise, "shop": shop})
    return table, np.where((size > 15) | (kind == "a"), "yes", "no")


@pytest.mark.parametrize(
    ("changed", "harms"),
    [
        (lambda t: t.assign(size=t["size"] * 2.54, noise=np.nan), {"size": True, "noise": False}),
        (lambda t: t.assign(size=np.nan), {"size": True}),
        (lambda t: t.replace({"a": "A1", "north": "N"}), {"kind": True, "shop": False}),
        (lambda t: t[t["size"] > 17], {}),
    ],
    ids=["units", "blanks", "categories", "mix"],
)
def test_only_a_column_that_decides_labels_harms(dtmpm, changed, harms):
    found = fitted_and_watched(dtmpm, *orders(0), changed(orders(1)[0]))
    assert not found.pop(None, False)
    assert found == harms


@pytest.mark.parametrize(("first", "step"), [(1.7e9, 3_600), (1.7e12, 3_600_000), (1, 3)])
def test_later_times_and_counters_are_no_drift(dtmpm, first, step):
    (old, truth), stamps = orders(0), int(first) + step * np.arange(1_300)
    new = orders(1)[0][:300].assign(at=stamps[1_000:])
    assert fitted_and_watched(dtmpm, old.assign(at=stamps[:1_000]), truth, new) == {}


@pytest.mark.parametrize(("letters", "harms"), [("abcdefgh", {}), ("αβγδεζηθ", {"body": True})])
def test_text_in_another_language_harms(dtmpm, letters, harms):
    def texts(letters, seed):
        words = np.array(["".join(word) for word in np.random.default_rng(0).choice(list(letters), (60, 6))])
        rng = np.random.default_rng(seed)
        bodies = [" ".join(rng.choice(words[20 * (row % 2) :][:40], 15)) for row in range(300)]
        return pd.DataFrame({"body": bodies})

    found = fitted_and_watched(dtmpm, texts("abcdefgh", 1), np.resize(["no", "yes"], 300), texts(letters, 2))
    found.pop(None, None)
    assert found == harms


@pytest.mark.parametrize(
    ("n_rows", "share", "is_named"), [(5_000, 0.6, True), (5_000, 0.31, False), (6, 0.5, False)]
)
def test_a_shift_in_the_classes_must_be_both_real_and_large(n_rows, share, is_named):
    before, now = (np.bincount(np.arange(n) < part * n) for n, part in ((5_000, 0.3), (n_rows, share)))
    assert bool(list(class_drifts(("no", "yes"), before, now))) == is_named

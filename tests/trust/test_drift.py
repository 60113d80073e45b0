"""What changed in new rows is named by its column, and chance is not."""

import numpy as np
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


@pytest.mark.parametrize(
    ("n_rows", "share", "is_named"), [(5_000, 0.6, True), (5_000, 0.31, False), (6, 0.5, False)]
)
def test_a_shift_in_the_classes_must_be_both_real_and_large(n_rows, share, is_named):
    before, now = (np.bincount(np.arange(n) < part * n) for n, part in ((5_000, 0.3), (n_rows, share)))
    assert bool(list(class_drifts(("no", "yes"), before, now))) == is_named

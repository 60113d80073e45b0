import shutil
from pathlib import Path

import numpy as np
import pytest

from dtmpm.core.moments import Moments
from dtmpm.data.ingest.job import ingest_blocks
from dtmpm.data.labels.overlay import with_labels
from dtmpm.data.store.tables import open_store
from dtmpm.errors import DamagedDataError
from dtmpm.learners import space
from dtmpm.learners.mpm import MPMSettings, fit_mpm
from dtmpm.learners.tmpm.fit import TMPMSettings, fit_tmpm
from tests.generated import in_blocks, two_gaussians
from tests.tabular import as_csv, ingested, saved

ROWS = [[(row * 37 % 101) / 4 + 1000, row % 7, row % 3] for row in range(400)]


def assert_moments_match(part):
    X, moments = part.features().astype(float), part.moments()
    assert moments.count == len(X)
    np.testing.assert_allclose(moments.mean, X.mean(axis=0), rtol=1e-13)
    np.testing.assert_allclose(moments.covariance, np.cov(X.T, bias=True), atol=1e-9)


def stored(folder, X, y, rows=2_000):
    calls = [(start,) for start in range(0, len(y), rows)]
    return ingest_blocks(
        lambda at: (X[at : at + rows], y[at : at + rows]), calls, str(folder / "store")
    ).store


def test_they_follow_the_features_however_the_columns_are_stored_or_asked_for(tmp_path):
    store = ingested(tmp_path, as_csv([["a", "b", "c"], *ROWS])).store
    other = ingested(tmp_path, as_csv([["c", "a"], [1, 2], [3, 5]])).store.encoding
    assert_moments_match(store.source().parts[0])
    assert_moments_match(store.source(other).parts[0])
    assert_moments_match(with_labels(store, [saved(tmp_path, "id,label\n3,x\n")]).source().parts[0])


def test_version_1_is_still_read():
    assert_moments_match(
        open_store(str(Path(__file__).parents[2] / "fixtures/store-v1-moments")).source().parts[0]
    )


@pytest.mark.parametrize(
    "rows",
    [
        [*ROWS, ["", 1, 2]],
        [[a, b, "xyz"[c]] for a, b, c in ROWS],
        [["pq"[a > 1010], "pqrstuv"[b], "xyz"[c]] for a, b, c in ROWS],
        [[a if b else "", ["p", "P", "q", "", "r", "r", "q"][b], "xyz"[c]] for a, b, c in ROWS],
    ],
    ids=["gap", "category", "no numbers", "all together"],
)
def test_they_cover_gaps_and_categories_under_any_encoding(tmp_path, rows):
    store = ingested(tmp_path, as_csv([["a", "b", "c"], *rows * 3])).store
    fewer = [row[::-1] for row in rows if row[2] != "x"]
    other = ingested(tmp_path, as_csv([["c", "b", "a"], *fewer])).store.encoding
    assert_moments_match(store.source().parts[0])
    assert_moments_match(store.source(other).parts[0])


def test_a_column_with_an_offset_has_none(tmp_path):
    rows = [[a + 1e9 + 0.01, b, c] for a, b, c in ROWS]
    assert ingested(tmp_path, as_csv([["a", "b", "c"], *rows])).store.source().parts[0].moments() is None


def test_a_store_from_before_mixed_moments_has_the_same_rows_and_none(tmp_path):
    store = ingested(tmp_path, as_csv([["a", "b", "c"], *([a, b, "xyz"[c]] for a, b, c in ROWS)])).store
    chunks = store.verify()
    shutil.rmtree(Path(store.url, store.segments[0].path, "mixed-moments"))
    assert store.source().parts[0].moments() is None
    assert store.verify() == chunks - 1


def test_those_of_another_segment_are_refused(tmp_path):
    X, _, y = two_gaussians(4_000)
    store = stored(tmp_path, X, y)
    first, second = (Path(store.url, segment.path, "moments/c/0") for segment in store.segments)
    shutil.copy(first, second)
    for read in (store.verify, store.source().parts[1].moments):
        with pytest.raises(DamagedDataError, match="another segment"):
            read()


@pytest.mark.parametrize(
    ("learner", "settings"),
    [(fit_tmpm, TMPMSettings(reg=0.1, class_ratio=0.3)), (fit_mpm, MPMSettings(reg=0.1))],
)
def test_a_fit_skips_the_larger_class_and_finds_the_same_model(tmp_path, monkeypatch, learner, settings):
    monkeypatch.setattr(space, "sample_size", lambda _: 500)
    X, _, y = two_gaussians(20_000)
    X = X.astype(np.float32) + 1000
    expected, source = learner(in_blocks(X, y, [9_000]), settings), stored(tmp_path, X, y).source()
    summed, of = [], Moments.of
    monkeypatch.setattr(Moments, "of", lambda X, rows: summed.append(len(rows)) or of(X, rows))
    found = learner(source, settings)
    assert found.details["kappa"] == pytest.approx(expected.details["kappa"], rel=1e-5)
    assert np.mean((found.model.scores(X) > 0) == (expected.model.scores(X) > 0)) > 0.999
    assert sum(summed) < 0.35 * len(X)

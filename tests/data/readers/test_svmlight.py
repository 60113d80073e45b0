import gzip
import io

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from dtmpm.data.ingest.job import ingest
from dtmpm.errors import InputError
from tests.tabular import CLEAN, contents, ingested, saved


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_rows_equal_what_scikit_learn_wrote(tmp_path, monkeypatch, zero_based, pack):
    monkeypatch.setattr("dtmpm.engine.source.BLOCK_ROWS", 20)
    X = sparse.random(100, 12, density=0.3, format="lil", dtype=np.float32, random_state=0).toarray()
    X[:-1, 0], X[-1, 0], X[0] = 0, 1, 0  # Only the last batch shows where the indices begin.
    y = np.arange(100) % 3 - 1
    dump_svmlight_file(X, y, file := io.BytesIO(), zero_based=zero_based, comment="made", query_id=y + 1)
    store = ingested(tmp_path, pack(file.getvalue())).store
    assert len(store.segments) > 2
    assert np.array_equal(contents(store).X, X)
    assert contents(store).y == [{-1: 0, 0: -1, 1: 1}[label] for label in y]


def test_a_public_file_equals_scikit_learns_reading(tmp_path, data_dir):
    X, y = load_svmlight_file(data_dir / "pcmac.svmlight.gz", dtype=np.float32)
    part = ingest([str(data_dir / "pcmac.svmlight.gz")], str(tmp_path / "store")).store.source().parts[0]
    assert (part.features() != X).nnz == 0
    assert np.array_equal(part.labels(), y > 0)


def test_a_million_columns_stay_sparse(tmp_path):
    source = ingested(tmp_path, f"0 1:2\n1 {2**20}:3 5:1\n").store.source()
    X = source.parts[0].features(np.array([1]))
    assert (source.is_sparse, X.shape, X.indices.tolist()) == (True, (1, 2**20), [4, 2**20 - 1])
    assert source.class_counts == (1, 1)


def test_new_rows_keep_the_width_of_the_model(tmp_path):
    encoding = ingested(tmp_path, "1 1:1 3:1\n").store.encoding
    for text, row in [("1 2:5\n", [0, 5, 0]), ("1 2:5 9:1\n", [0, 5, 0])]:
        assert contents(ingested(tmp_path, text, encoding=encoding).store, encoding).X.tolist() == [row]
    with pytest.raises(InputError, match="from 0"):
        ingested(tmp_path, "1 0:1\n", encoding=encoding)
    with pytest.raises(InputError, match="svmlight rows are expected"):
        ingested(tmp_path, CLEAN, encoding=encoding)


def test_appended_rows_may_be_wider(tmp_path):
    store = ingested(tmp_path, "1 1:1\n-1 2:1\n").store
    store = ingest([saved(tmp_path, "0 3:7\n")], store.url, append=True).store
    assert contents(store).X.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 7]]
    assert contents(store).y == [1, 0, -1]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("1 2:x", "is not a label"),
        ("1 2", "is not a label"),
        ("2:1 3:1", "is not a label"),
        ("1 2:inf", "infinite"),
        ("1 2:1 2:3", "twice"),
        ("1 99999999999:1", "limit"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, problem):
    with pytest.raises(InputError, match=f"line 4: .*{problem}"):
        ingested(tmp_path, f"1 1:1\n\n-1 2:1\n{line}\n1 1:1\n")

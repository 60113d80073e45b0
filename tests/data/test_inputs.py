import io
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dtmpm.core.arrays import dense
from dtmpm.data.inputs import open_dataset
from dtmpm.data.readers.options import TableOptions
from dtmpm.errors import InputError, Remedy
from tests.tabular import CLEAN, FEATURES

ROLES = TableOptions(label="label", id="id")


def features(dataset):
    return np.vstack([dense(part.features()) for part in dataset.source().parts]).tolist()


def ids(dataset):
    return [id_ for part in dataset.source().parts for id_ in part.ids().to_pylist()]


@pytest.mark.parametrize(
    "held",
    [lambda frame: frame, lambda frame: frame.set_index("id"), lambda frame: dd.from_pandas(frame, 3)],
    ids=["pandas", "index", "dask"],
)
def test_a_frame_is_stored_as_its_file_is(held, tmp_path):
    (tmp_path / "table.csv").write_text(CLEAN)
    from_file = open_dataset(tmp_path / "table.csv", ROLES, str(tmp_path / "a"))
    from_frame = open_dataset(
        held(pd.read_csv(io.StringIO(CLEAN), dtype={"id": str})), ROLES, str(tmp_path / "b")
    )
    assert features(from_frame) == FEATURES
    assert (ids(from_frame), from_frame.classes) == (ids(from_file), from_file.classes)
    assert open_dataset(tmp_path / "b").identity == from_frame.identity


@pytest.mark.parametrize("held", [np.array, list, sparse.coo_matrix, lambda X: da.from_array(np.array(X), 1)])
def test_a_matrix_is_stored(held, tmp_path):
    X = [[0, 2.5, 0], [0, -1, 0], [0, 7, 0]]
    assert features(open_dataset(held(X), store=str(tmp_path / "store"))) == X


def test_a_list_of_strings_is_text_and_not_paths(tmp_path):
    dataset = open_dataset(["red", None, "green"], store=str(tmp_path / "store"))
    assert [column.kind for column in dataset.encoding.columns] == ["text"]
    assert dataset.originals(np.array([2])).to_pydict() == {"text": ["green"]}


def test_an_error_keeps_its_remedies_on_the_way_from_a_worker(tmp_path):
    with pytest.raises(InputError) as caught:
        open_dataset(pd.DataFrame({"size": [1.0, np.inf]}), store=str(tmp_path / "store"))
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.remedies == (Remedy("missing", "inf", "if it marks a gap"),)
    assert str(error).endswith("or pass --missing='inf' if it marks a gap.")

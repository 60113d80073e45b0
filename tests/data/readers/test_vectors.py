import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from dtmpm import AutoLabeler
from dtmpm.data.store.tables import open_store
from dtmpm.errors import InputError

TRUTH = np.arange(60) % 2
# The coordinates differ in scale, which nothing may even out.
VECTORS = ((np.random.default_rng(0).normal(size=(60, 5)) + 4 * TRUTH[:, None]) * [8, 1, 1, 0.5, 0.01]).round(
    4
)


def as_arrow(kind):
    return lambda cells: pa.table({"v": pa.array(cells, kind)})


def as_csv(spell):
    return lambda cells, path: pd.DataFrame(
        {"n": np.arange(len(cells)) % 3, "v": [cell and spell(cell) for cell in cells]}
    ).to_csv(path, index=False)


def as_json_lines(cells, path):
    with open(path, "w") as file:
        file.writelines(json.dumps({"v": cell}) + "\n" for cell in cells)


WRITERS = {
    "list.parquet": lambda cells, path: pq.write_table(as_arrow(pa.list_(pa.float64()))(cells), path),
    "large.parquet": lambda cells, path: pq.write_table(
        as_arrow(pa.large_list(pa.float32()))(cells), path, row_group_size=7
    ),
    "list.arrow": lambda cells, path: pyarrow.feather.write_feather(
        as_arrow(pa.list_(pa.float32()))(cells), path
    ),
    "python.csv": as_csv(str),
    "numpy.csv": as_csv(lambda cell: str(np.array(cell))),
    "scalars.csv": as_csv(lambda cell: str(list(np.array(cell)))),
    "postgres.csv": as_csv(lambda cell: "{" + ",".join(map(str, cell)) + "}"),
    "lines.jsonl": as_json_lines,
}

each_writer = pytest.mark.parametrize("name", WRITERS)


def stored_vectors():
    source = open_store("s").source()
    return np.vstack([source.spans[-1].of(part.features()) for part in source.parts])


@each_writer
def test_vectors_are_kept_as_they_are_and_a_gap_is_zeros(dtmpm, name):
    WRITERS[name]([*VECTORS.tolist(), None], name)
    dtmpm("ingest --out s", name)
    assert stored_vectors() == pytest.approx(np.vstack([VECTORS, np.zeros(5)]), rel=1e-6)


def test_lists_of_fixed_size(dtmpm):
    pq.write_table(as_arrow(pa.list_(pa.float32(), 5))(VECTORS.tolist()), "t.parquet")
    dtmpm("ingest t.parquet --out s")
    assert stored_vectors() == pytest.approx(VECTORS, rel=1e-6)


@each_writer
@pytest.mark.parametrize(("cell", "found"), [([0.5, 1.5], "one of 2"), ([0.5, np.nan, 1.0, 2.0, 3.0], "nan")])
def test_a_faulty_vector_is_named_by_its_row(dtmpm, name, cell, found):
    WRITERS[name]([*VECTORS[:41].tolist(), cell, *VECTORS[42:].tolist()], name)
    message = dtmpm.fails("ingest --out s", name)
    assert "row 42" in message
    assert found in message


def test_an_array_that_numpy_cut_short_is_refused(dtmpm):
    as_csv(lambda cell: str(np.tile(cell, 300)))(VECTORS.tolist(), "t.csv")
    assert "cut short" in dtmpm.fails("ingest t.csv --out s")


def test_later_rows_must_have_the_same_length(dtmpm):
    WRITERS["python.csv"](VECTORS.tolist(), "a.csv")
    WRITERS["python.csv"](VECTORS[:, :4].tolist(), "b.csv")
    dtmpm("ingest a.csv --out s")
    assert "vectors of 5 finite numbers, but here it has one of 4" in dtmpm.fails(
        "ingest b.csv --append --out s"
    )
    assert len(stored_vectors()) == len(VECTORS)


def test_ranges_in_brackets_are_categories(dtmpm):
    pd.DataFrame({"age": ["[20, 30)", "[30, 40)"] * 10}).to_csv("t.csv", index=False)
    dtmpm("ingest t.csv --out s")
    assert open_store("s").encoding.named("age").kind == "category"


def test_arrays_in_a_frame_keep_their_geometry():
    y = np.where(np.arange(60) < 10, TRUTH, -1)
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(5, 5))).Q
    frames = [pd.DataFrame({"v": cells}) for cells in (list(VECTORS), (VECTORS @ turn).tolist())]
    plain, turned = (AutoLabeler().fit(frame, y).predict_proba(frame) for frame in frames)
    assert np.mean(plain.argmax(axis=1) == TRUTH) > 0.9
    assert turned == pytest.approx(plain, abs=0.01)
    with pytest.raises(InputError, match=r"(?i)row .*one of 3"):
        AutoLabeler().fit(pd.DataFrame({"v": [*VECTORS[1:], np.ones(3)]}), y)

import numpy as np
import pytest
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec

from dtmpm.data.store import zarr_rows
from dtmpm.data.store.foreign import ForeignGroup, is_foreign
from dtmpm.errors import DamagedDataError, DtmpmWarning, InputError
from tests.generated import two_gaussians

X, _, Y = two_gaussians(1_000, 4)
CHECKED = {"chunks": (300, 4), "compressors": [Crc32cCodec()]}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("dtmpm.engine.source.BLOCK_ROWS", 250)


def write(folder, X=X, y=Y, zarr_format=3, **layout):
    group = zarr.create_group(folder, zarr_format=zarr_format)
    group.create_array("X", shape=X.shape, dtype=X.dtype, **layout)[:] = X
    group.create_array("y", data=y, chunks=(777, 1)[: y.ndim])
    return str(folder)


def read(group):
    blocks = group.source().scan(lambda block: (block.features(), block.labels(), block.part.ids()), None)
    return [np.concatenate(column) for column in zip(*blocks, strict=True)]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize(
    "layout",
    [
        CHECKED,
        {"chunks": (70, 4), "compressors": None},
        {"chunks": (70, 4), "compressors": None, "serializer": BytesCodec(endian="big")},
        {"chunks": (70, 9), "compressors": None},
        {"chunks": (1_000, 1)},
        {"chunks": (50, 4), "shards": (400, 4), "compressors": None},
        {"chunks": (300, 4), "zarr_format": 2, "compressors": None, "order": "F"},
    ],
)
def test_any_layout_reads_the_same_and_is_left_alone(tmp_path, layout, dtype):
    values = (X * 100).astype(dtype)
    url = write(tmp_path, values, **layout)
    group = ForeignGroup(url)
    identity = group.identity
    features, labels, ids = read(group)
    np.testing.assert_array_equal(features, values)
    assert (labels.tolist(), ids.tolist(), group.classes) == (Y.tolist(), list(range(1_000)), ("0", "1"))
    assert group.originals(np.array([900, 2])).to_pandas().to_numpy().tolist() == values[[900, 2]].tolist()
    assert is_foreign(url)
    assert ForeignGroup(url).identity == identity


def test_rewriting_changes_the_identity(tmp_path):
    before = ForeignGroup(write(tmp_path, **CHECKED)).identity
    zarr.open_array(tmp_path / "X", mode="r+")[0, 0] = 5
    assert ForeignGroup(str(tmp_path)).identity != before


@pytest.mark.parametrize("layout", [CHECKED, {"chunks": (300, 4)}])
def test_missing_rows_are_never_read_as_zeros(tmp_path, layout):
    url = write(tmp_path, **layout)
    (tmp_path / "X/c/2/0").unlink()
    with pytest.raises(DamagedDataError, match="X/c/2/0 is missing"):
        read(ForeignGroup(url))


@pytest.mark.parametrize("layout", [CHECKED, {"chunks": (300, 4)}, {**CHECKED, "chunks": (300, 2)}])
def test_a_truncated_chunk_is_named(tmp_path, layout):
    url = write(tmp_path, **layout)
    chunk = tmp_path / "X/c/1/0"
    chunk.write_bytes(chunk.read_bytes()[:-20])
    with pytest.raises(DamagedDataError, match=r"X/c/1/0|rows 300 to 599"):
        ForeignGroup(url).verify()


def test_a_column_of_zeros_that_zarr_left_out_is_read_with_a_warning(tmp_path):
    values = X * [1, 0, 1, 1] + 0.0
    with pytest.warns(DtmpmWarning, match="X/c/0/1"):
        group = ForeignGroup(write(tmp_path, values, chunks=(1_000, 1)))
    np.testing.assert_array_equal(read(group)[0], values)


def test_the_papers_labels_need_unlabeled(tmp_path):
    url = write(tmp_path / "zeros", y=np.where(Y < 0, 0, 2 * Y - 1), **CHECKED)
    with pytest.warns(DtmpmWarning, match="--unlabeled 0"):
        assert ForeignGroup(url).classes == ("0", "1")
    assert ForeignGroup(url, "0").classes == ("-1", "1")
    url = write(tmp_path / "nans", y=np.where(Y < 0, np.nan, 2 * Y - 1), **CHECKED)
    with pytest.raises(InputError, match="--unlabeled"):
        ForeignGroup(url).source()
    assert read(ForeignGroup(url, "nan"))[1].tolist() == Y.tolist()


def test_chunks_that_span_too_many_rows_get_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr("dtmpm.engine.source.BLOCK_VALUES", 400)
    monkeypatch.setattr(zarr_rows, "_MAX_CHUNK_VALUES", 1_600)
    with pytest.warns(DtmpmWarning, match="Rechunk it to about 100 rows"):
        group = ForeignGroup(write(tmp_path, chunks=(1_000, 1)))
    np.testing.assert_array_equal(read(group)[0], X)


def test_byte_string_labels_are_refused(tmp_path):
    with pytest.raises(InputError, match="byte strings"):
        ForeignGroup(write(tmp_path, y=Y.astype("S2"), zarr_format=2))


def test_y_may_be_one_column(tmp_path):
    assert read(ForeignGroup(write(tmp_path, y=Y[:, None], **CHECKED)))[1].tolist() == Y.tolist()


def test_y_must_match_X(tmp_path):
    with pytest.raises(InputError, match="1,000 rows"):
        ForeignGroup(write(tmp_path, y=Y[:900], **CHECKED))

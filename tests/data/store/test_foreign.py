import numpy as np
import pytest
import zarr
from scipy import sparse
from zarr.codecs import BytesCodec, Crc32cCodec

from dtmpm.data.encoding import Encoding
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


def test_byte_string_labels_are_text(tmp_path):
    group = ForeignGroup(write(tmp_path, y=Y.astype("S2"), zarr_format=2))
    assert (group.classes, read(group)[1].tolist()) == (("0", "1"), Y.tolist())


def test_big_endian_arrays(tmp_path):
    group = ForeignGroup(write(tmp_path, X.astype(">f4"), Y.astype(">i4"), zarr_format=2))
    assert read(group)[1].tolist() == Y.tolist()
    assert group.originals(np.array([3]))["x1"].to_pylist() == [np.float32(X[3, 1])]


@pytest.mark.parametrize(
    ("dtype", "zarr_format", "marks"),
    [
        ("int16", 3, {"_FillValue": -9999}),
        ("float32", 3, {"_FillValue": "AAAAAICHw8A="}),
        ("int16", 3, {"missing_value": [-9998, -9999]}),
        ("int16", 2, {"_ARRAY_DIMENSIONS": []}),
    ],
)
def test_xarrays_packing_is_undone(tmp_path, dtype, zarr_format, marks):
    from dtmpm import AutoLabeler

    stored = (X * 100).round().astype(dtype)
    stored[::7, 1] = -9999
    root = zarr.create_group(tmp_path, zarr_format=zarr_format)
    layout = {"fill_value": -9999, "compressors": None}
    scaling = {"scale_factor": 0.01, "add_offset": 20}
    root.create_array("X", data=stored, attributes=marks | scaling, **layout)
    root.create_array("y", data=np.where(Y < 0, -9999, Y).astype(dtype), attributes=marks, **layout)
    meant = np.where(stored == -9999, np.nan, stored * 0.01 + 20)
    group = ForeignGroup(str(tmp_path))
    features, labels, _ = read(group)
    np.testing.assert_allclose(features, np.where(np.isnan(meant), np.nanmean(meant, 0), meant), rtol=1e-6)
    assert (group.classes, labels.tolist()) == (("0", "1"), Y.tolist())
    assert group.originals(np.array([0, 1]))["x1"].to_pylist() == [None, pytest.approx(meant[1, 1])]
    if zarr_format == 2:
        found = AutoLabeler(curved=False).fit(root["X"], root["y"]).transduction_
        assert np.mean(np.asarray(found) == AutoLabeler(curved=False).fit(meant, Y).transduction_) > 0.99


def test_a_models_means_fill_the_gaps_of_later_rows(tmp_path):
    encoding = ForeignGroup(write(tmp_path / "first", X + 50, **CHECKED)).encoding
    later = ForeignGroup(write(tmp_path / "later", X * [1, np.nan, 1, 1], attributes={"_FillValue": "NaN"}))
    assert later.source(encoding).parts[0].features()[:, 1] == pytest.approx(X[:, 1].mean() + 50, rel=1e-5)


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_anndatas_sparse_matrix(tmp_path, layout):
    values = np.where(X > 0, X, 0)
    about = {"encoding-type": f"{layout}_matrix", "shape": X.shape}
    matrix = zarr.create_group(tmp_path).create_group("X", attributes=about)
    for name in ("data", "indices", "indptr"):
        matrix.create_array(name, data=getattr(sparse.csr_array(values).asformat(layout), name))
    group = ForeignGroup(str(tmp_path))
    assert (sparse.vstack([part.features() for part in group.source().parts]).toarray() == values).all()
    assert (group.source(Encoding.of_matrix(4)).parts[1].features() == values[250:500]).all()
    shown = group.originals(np.array([900, 2]))["features"].to_pylist()
    assert [line.count(":") for line in shown] == np.count_nonzero(values[[900, 2]], axis=1).tolist()
    if layout == "csr":
        matrix["indices"][5] = 4
        with pytest.raises(DamagedDataError, match="sparse matrix"):
            group.verify()


def test_a_callers_array_does_not_depend_on_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    array, _ = zarr_rows.for_workers(zarr.open_group(write("rows"))["X"])
    monkeypatch.chdir("rows")
    np.testing.assert_array_equal(array[:], X)


def test_y_may_be_one_column(tmp_path):
    assert read(ForeignGroup(write(tmp_path, y=Y[:, None], **CHECKED)))[1].tolist() == Y.tolist()


def test_y_must_match_X(tmp_path):
    with pytest.raises(InputError, match="1,000 rows"):
        ForeignGroup(write(tmp_path, y=Y[:900], **CHECKED))

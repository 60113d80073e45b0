import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from scipy import sparse

from dtmpm.data.ingest.job import ingest, ingest_blocks
from dtmpm.data.store.manifest import read_manifest, transaction
from dtmpm.data.store.tables import open_store
from dtmpm.errors import DamagedDataError, InputError, JobError
from tests.tabular import CLEAN, FEATURES, IDS, LABELS, as_csv, contents, ingested, saved, with_batch_rows

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def store(tmp_path):
    return ingested(tmp_path, CLEAN, label="label", id="id").store


def test_version_1_is_still_read():
    store = open_store(str(FIXTURES / "store-v1"))
    X, y, ids = contents(store)
    assert (X.tolist(), y, ids, store.verify()) == (FEATURES, LABELS, IDS, 6)
    X, y, _ = contents(open_store(str(FIXTURES / "store-v1-sparse")))
    assert (X.tolist(), y) == ([[1.5, 0, 2], [0, 3, 0], [0, 0, 4]], [1, 0, -1])


def test_the_zarr_library_reads_the_arrays(store):
    floats = zarr.open_group(store.url, mode="r")[store.segments[0].path]["floats"][:]
    assert floats[:, 0].tolist() == [row[0] for row in FEATURES]


@pytest.mark.parametrize("damage", ["missing", "truncated", "altered"])
def test_damage_to_any_chunk_is_named(store, damage):
    chunks = [path for path in Path(store.url).rglob("0") if path.is_file()]
    assert len(chunks) == store.verify()
    for chunk in chunks:
        content = chunk.read_bytes()
        chunk.unlink()
        if damage != "missing":
            chunk.write_bytes(
                content[:-1] if damage == "truncated" else bytes([content[0] ^ 1]) + content[1:]
            )
        for read in (store.verify, lambda: contents(store)):
            with pytest.raises(DamagedDataError, match=str(chunk)):
                read()
        chunk.write_bytes(content)


def test_a_newer_or_altered_manifest_is_refused(store):
    (path,) = Path(store.url, "manifests").iterdir()
    manifest = json.loads(path.read_text())
    for text, error, message in [
        (json.dumps({**manifest, "version": 99}), InputError, "Upgrade"),
        (json.dumps({**manifest, "segments": []}), DamagedDataError, "altered"),
        ("{", DamagedDataError, "truncated"),
    ]:
        path.write_text(text)
        with pytest.raises(error, match=message):
            open_store(store.url)


def test_originals_come_in_the_order_asked(tmp_path, monkeypatch):
    with_batch_rows(monkeypatch, 2)
    store = ingested(tmp_path, CLEAN.replace("8.75", "8.1"), label="label", id="id").store
    assert len(store.segments) > 1
    assert store.originals(np.array([4, 1, 3])).to_pydict() == {
        "size": [8.1, -2.25, 4],
        "cost": [170, None, 600],
        "city": ["New York", "New York", ""],
        "day": ["2024-01-01", "2024-02-01", "2024-03-25"],
    }
    assert store.originals(np.array([], int)).shape == (0, 4)


def test_chosen_rows_of_wide_blocks_equal_the_whole(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    columns = [
        rng.integers(2, size=90),
        rng.normal(size=90),
        rng.integers(9, size=90),
        rng.choice(list("abcdefgh"), 90),
    ]
    store = ingested(tmp_path, as_csv([list("pqrs"), *zip(*columns, strict=True)])).store
    X = contents(store).X
    assert np.array_equal(X[:, :3], np.array(columns[:3], np.float32).T)
    monkeypatch.setattr("dtmpm.engine.source.BLOCK_VALUES", 30 * 11)
    source = store.source()
    assert source.sizes == [30, 30, 30]
    assert np.array_equal(source.parts[1].features(np.array([0, 7])), X[[30, 37]])
    assert source.parts[1].features(np.array([], int)).shape == (0, 11)
    assert contents(store).ids == list(range(90))


def block(seed, kind):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 100)).astype(np.float32)
    X[:, 0] = 0
    return {"floats": X, "bits": (X > 0).astype(np.float32), "sparse": sparse.csr_array(X)}[
        kind
    ], rng.integers(-1, 2, 3000)


@pytest.mark.parametrize(("kind", "bytes_a_value"), [("floats", 4), ("bits", 1), ("sparse", 8)])
def test_generated_blocks_come_back_and_are_compact(tmp_path, kind, bytes_a_value):
    store = ingest_blocks(block, [(0, kind), (1, kind)], str(tmp_path / "store")).store
    X, y = block(1, kind)
    part = store.source().parts[1]
    assert (part.features() != X).sum() == 0
    assert np.array_equal(part.labels(), y)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 1.4 * 600_000 * bytes_a_value
    if kind == "floats":  # A view of the mapped file, and so not a copy.
        assert part.features().flags.c_contiguous
        assert not part.features().flags.writeable


def test_identity_follows_the_content(tmp_path, store):
    assert ingested(tmp_path, CLEAN, label="label", id="id").store.identity == store.identity
    assert (
        ingested(tmp_path, CLEAN.replace("600", "601"), label="label", id="id").store.identity
        != store.identity
    )


def test_a_moved_store_still_opens(tmp_path, store):
    shutil.move(store.url, tmp_path / "moved")
    assert contents(open_store(str(tmp_path / "moved"))).X.tolist() == FEATURES


def test_a_second_local_writer_is_turned_away(tmp_path, store):
    with transaction(store.url, "store", 1), pytest.raises(JobError, match="Another job is writing"):
        ingest([saved(tmp_path, CLEAN)], store.url, append=True)


def test_of_two_writers_to_object_storage_the_first_to_commit_wins(tmp_path):
    url = f"memory://{tmp_path.name}"
    with transaction(url, "store", 1) as slow:
        folder = slow.new_folder()
        for writer in ("first", "second"):
            with transaction(url, "store", 1) as quick:
                quick.commit({"by": writer}, [quick.new_folder()])
        with pytest.raises(JobError, match="Another job changed"):
            slow.commit({"by": "slow"}, [folder])
    assert read_manifest(url, "store", 1)["by"] == "second"

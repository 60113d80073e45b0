"""How much `ingest` downloads, counted by an S3 server on loopback."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from dtmpm.data.ingest.job import ingest
from dtmpm.data.readers.files import open_tables
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.sources import find_files
from tests.tabular import contents, with_batch_rows

pytestmark = pytest.mark.slow

VALUES = np.random.default_rng(0).normal(size=(24_000, 4))
FRAME = pd.DataFrame(VALUES, columns=list("abcd")).assign(code=np.arange(24_000) % 2)


def binary(write):
    write(file := io.BytesIO())
    return file.getvalue()


def as_csv(frame):
    return frame.to_csv(index=False).encode()


SAVERS = {
    "csv": as_csv,
    "gzip": lambda frame: gzip.compress(as_csv(frame), 1),
    "utf-16": lambda frame: as_csv(frame).decode().encode("utf-16"),
    "json": lambda frame: frame.to_json(orient="records", lines=True).encode(),
    "parquet": lambda frame: frame.to_parquet(row_group_size=3000),
    "feather": lambda frame: binary(lambda file: frame.to_feather(file, chunksize=3000)),
    "npy": lambda frame: binary(lambda file: np.save(file, frame.to_numpy())),
    "read twice": lambda frame: as_csv(
        frame.assign(code=frame["code"].astype(str).mask(frame.index > 9000, "x"))
    ),
    "late breaks": lambda frame: as_csv(frame.assign(code=np.where(frame.index > 19_000, "x\n" * 40, "y"))),
}


@pytest.fixture
def served(moto, monkeypatch):
    """The size of each object, or part of one, that the server sends."""
    sizes, application = [], moto._server.app

    def counting(environ, start_response):
        body = b"".join(application(environ, start_response))
        if environ["REQUEST_METHOD"] == "GET" and "/in/" in environ["PATH_INFO"]:
            sizes.append(len(body))
        return [body]

    monkeypatch.setattr(moto._server, "app", counting)
    return sizes


def check(source, size, served, tmp_path, most, rows=None):
    X = contents(ingest([source], str(tmp_path / "store"), TableOptions()).store).X
    np.testing.assert_allclose(X[:, :4], VALUES[:rows], atol=1e-6)
    assert 0.9 * size <= sum(served) <= most * size


@pytest.mark.parametrize("name", SAVERS)
def test_a_file_is_downloaded_once_or_twice(s3, bucket, served, tmp_path, monkeypatch, name):
    with_batch_rows(monkeypatch, 6000)
    s3.pipe_file(f"{bucket}/in/table", content := SAVERS[name](FRAME))
    most = 2 if name in ("read twice", "late breaks") else 1.3
    check(f"s3://{bucket}/in/table", len(content), served, tmp_path, most)


@pytest.mark.parametrize("name", ["csv", "parquet"])
@pytest.mark.parametrize(("kept", "most"), [(3, 1), (2, 2)])
def test_so_are_small_files_among_folder_markers(s3, bucket, served, tmp_path, monkeypatch, name, kept, most):
    monkeypatch.setattr("dtmpm.data.readers.files._MOST_TOPS_KEPT", kept)
    parts = {f"in/day={n}/part": SAVERS[name](FRAME[10 * n : 10 * n + 10]) for n in range(3)}
    for key, content in {"in/": b"", "in/day=0/": b"", "in/day=1_$folder$": b"", **parts}.items():
        s3.call_s3("put_object", Bucket=bucket, Key=key, Body=content)
    check(f"s3://{bucket}/in", sum(map(len, parts.values())), served, tmp_path, most, 30)


def test_many_workers_share_one_download_of_a_packed_file(s3, bucket, served):
    s3.pipe_file(f"{bucket}/in/table", content := SAVERS["gzip"](FRAME))
    (table,) = open_tables(find_files([f"s3://{bucket}/in/*"]), TableOptions())
    assert sum(batch.n_rows for piece in table.pieces(8, False) for batch in piece(frozenset())) == len(FRAME)
    assert sum(served) == len(content)

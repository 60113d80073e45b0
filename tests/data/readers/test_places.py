"""Tables behind links, in partition folders and in lakes."""

import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from dtmpm.data.inputs import open_dataset
from dtmpm.data.readers.delta import _storage_options
from dtmpm.data.readers.files import open_tables
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.sources import find_files
from dtmpm.errors import InputError

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(12_000, 3)), columns=list("abc"))
TARGET = "/table?sig=a%2Fb%3D&x=*"


class OneFile(BaseHTTPRequestHandler):
    def do_GET(self):
        body, habit = self.server.body, self.server.habit
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if self.path not in (TARGET, "/bucket/table"):
            status, body = 403, b""
        elif span and habit == "ranges":
            status, body = 206, body[int(span[1]) : int(span[2]) + 1]
        else:
            status = 200
        self.send_response(status)
        if habit != "no length":
            self.send_header("Content-Length", len(body))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), OneFile) as server:
        server.url, server.body = f"http://127.0.0.1:{server.server_port}", FRAME.to_parquet()
        server.habit = "ranges"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def require_frame(url, tmp_path):
    rows = open_dataset(url, store=str(tmp_path / "store")).originals(np.arange(len(FRAME)))
    np.testing.assert_allclose(rows.to_pandas(), FRAME, atol=1e-6)


@pytest.mark.parametrize("habit", ["ranges", "no ranges", "no length"])
def test_a_signed_link_is_read_from_any_server(server, tmp_path, habit):
    server.habit = habit
    require_frame(server.url + TARGET, tmp_path)
    with pytest.raises(InputError, match="answers 403"):
        find_files([f"{server.url}/table?sig=expired"])


def test_an_s3_object_needs_no_listing_and_delta_goes_to_the_same_endpoint(server, tmp_path, monkeypatch):
    import fsspec

    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": server.url, "key": "a", "secret": "b"})
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    require_frame("s3://bucket/table", tmp_path)
    assert _storage_options("s3://bucket/lake") == {"AWS_ENDPOINT_URL": server.url, "AWS_ALLOW_HTTP": "true"}


def columns(*sources, expected=()):
    tables = open_tables(find_files(list(map(str, sources))), TableOptions(), expected)
    batches = (batch for table in tables for piece in table.pieces(1, False) for batch in piece(frozenset()))
    return pa.concat_tables(batch.table for batch in batches).to_pydict()


def test_partition_keys_are_columns_however_the_files_are_chosen(tmp_path):
    whole, sales = {"x": [1, 2], "region": ["north", "south"]}, tmp_path / "try=1/sales"
    pd.DataFrame(whole).to_parquet(sales, partition_cols=["region"], index=False)
    assert columns(sales / "*/*.parquet") == columns(sales / "region=*") == whole
    assert columns(*sorted(sales.glob("*/*"))) == whole
    assert columns(sales / "region=north") == {"x": [1]}
    assert columns(sales / "region=north", expected=["region"]) == {"x": [1], "region": ["north"]}


def test_a_delta_table_has_only_the_columns_of_its_schema(tmp_path):
    write_deltalake(tmp_path, pa.table({"x": [1, 2]}))
    (file,) = tmp_path.glob("*.parquet")
    pd.DataFrame({"_row-id-col-1": [7, 8], "x": [1, 2]}).to_parquet(file)
    assert columns(tmp_path) == {"x": [1, 2]}

"""A sample reads its rows without their chunks' checksums, and still no damaged byte decides a label."""

from pathlib import Path

import google_crc32c
import numpy as np
import pytest
import zarr
from zarr.codecs import Crc32cCodec

from dtmpm.cli.main import main
from dtmpm.data.ingest.job import ingest_blocks
from dtmpm.data.inputs import open_dataset
from dtmpm.errors import DamagedDataError
from dtmpm.learners.auto.pool import Pool
from tests.generated import two_gaussians

ROWS = 60_000  # In each of two chunks, which are large enough to be mapped.
OPTIONS = {"auto": [], "psi": [], "mpm": ["--reg", "1"], "tmpm": ["--reg", "1", "--ratio", "0.3"]}


@pytest.fixture(params=["store", "zarr"])
def data(request, tmp_path):
    """Returns the folder, and its first chunk of features."""
    X, _, y = two_gaussians(2 * ROWS, gap=6)
    X, folder = X.astype(np.float32), tmp_path / "data"
    if request.param == "store":
        ingest_blocks(lambda at: (X[at : at + ROWS], y[at : at + ROWS]), [(0,), (ROWS,)], str(folder))
    else:
        group = zarr.create_group(folder)
        group.create_array("X", data=X, chunks=(ROWS, 5), compressors=[Crc32cCodec()])
        group.create_array("y", data=y)
    return str(folder), min(path for path in folder.rglob("c/*/0") if path.stat().st_size > 20 * ROWS)


def fit(folder, method):
    return main(["fit", folder, "--out", f"{folder}-run", "--method", method, *OPTIONS[method]])


@pytest.mark.parametrize("method", OPTIONS)
@pytest.mark.parametrize("byte", [0x01, 0xFF], ids=["finite", "NaN"])
def test_damaged_rows_stop_the_fit_and_leave_nothing_to_resume(data, method, byte, capsys):
    folder, chunk = data
    with chunk.open("r+b") as file:
        file.write(bytes([byte]) * 4_000)
    assert fit(folder, method) == 1
    assert "checksum does not match" in capsys.readouterr().err
    assert not Path(f"{folder}-run").exists()


def test_a_sample_that_no_pass_follows_is_verified(data):
    folder, chunk = data
    with chunk.open("r+b") as file:
        file.write(b"\x01")
    with pytest.raises(DamagedDataError):
        Pool.draw(open_dataset(folder).source(), 0)


def test_the_default_fit_checksums_its_rows_once(data, monkeypatch):
    sizes, checksum = [], google_crc32c.value
    monkeypatch.setattr(
        google_crc32c, "value", lambda content: sizes.append(len(content)) or checksum(content)
    )
    assert fit(data[0], "auto") == 0
    assert sizes.count(20 * ROWS) == 2

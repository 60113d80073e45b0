import json
import shutil

import numpy as np
import pytest
import zarr

from dtmpm.data.store.arrays import ArraySpec, read_array, write_array, write_group
from dtmpm.errors import DamagedDataError
from dtmpm.files import read_bytes, replacing

ARRAYS = [
    np.arange(400_000, dtype="float32").reshape(-1, 4),
    np.arange(12.0).reshape(3, 4).T,
    np.arange(5, dtype=">i4"),
    np.zeros(7, "uint8"),
    np.array([True, False]),
    np.empty((0, 3)),
    np.array(2.5),
]


@pytest.mark.parametrize("values", ARRAYS)
def test_zarr_and_our_reader_both_read_what_we_write(tmp_path, values):
    write_group(str(tmp_path))
    spec = write_array(str(tmp_path / "a"), values)
    spec = ArraySpec(*json.loads(json.dumps(spec)))
    by_zarr = zarr.open_group(tmp_path, mode="r")["a"][...]
    for read in (by_zarr, read_array(str(tmp_path / "a")), read_array(str(tmp_path / "a"), spec)):
        assert read.shape == values.shape
        np.testing.assert_array_equal(read, values)


def flip_a_bit(chunk):
    content = bytearray(chunk.read_bytes())
    content[9] ^= 1
    chunk.write_bytes(content)


@pytest.mark.parametrize("size", [10, 500_000])
@pytest.mark.parametrize(
    ("damage", "word"),
    [
        (lambda chunk: chunk.unlink(), "missing"),
        (lambda chunk: chunk.write_bytes(b""), "truncated"),
        (lambda chunk: chunk.write_bytes(chunk.read_bytes()[:-8]), "truncated"),
        (flip_a_bit, "altered"),
        (lambda chunk: shutil.copy(chunk.parents[2] / "b/c/0", chunk), "altered"),
    ],
)
def test_damage_is_named(tmp_path, size, damage, word):
    spec = write_array(str(tmp_path / "a"), np.zeros(size))
    write_array(str(tmp_path / "b"), np.ones(size))
    damage(tmp_path / "a/c/0")
    with pytest.raises(DamagedDataError, match=f"a/c/0 .*{word}"):
        read_array(str(tmp_path / "a"), spec)


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_a_failed_write_leaves_the_old_file(tmp_path, scheme):
    url = f"{scheme}{tmp_path}/file"
    with replacing(url) as file:
        file.write(b"old")

    def fail():
        with replacing(url) as file:
            file.write(b"new")
            raise OSError("full")

    with pytest.raises(OSError, match="full"):
        fail()
    assert read_bytes(url) == b"old"
    assert not list(tmp_path.glob(".*"))

"""The hashed words of a segment's text columns, which save every pass from splitting the texts again.

They follow from the texts and the encoding, so they are no part of a segment's digest, and a segment
without them is whole. Their group names the digest of the segment that they belong to.
"""

import hashlib

from dtmpm import files
from dtmpm.core.arrays import Matrix
from dtmpm.data.store import schema
from dtmpm.data.store.arrays import write_group
from dtmpm.data.store.csr import read_csr, write_csr
from dtmpm.errors import DamagedDataError


def words_url(segment_url: str, column: str, hashing: str) -> str:
    name = hashlib.sha256(f"{hashing} {column}".encode()).hexdigest()[:12]
    return files.join(segment_url, f"{schema.WORDS}-{name}")


def has_words(url: str) -> bool:
    return files.exists(files.join(url, "zarr.json"))


def write_words(url: str, digest: str, counts: Matrix) -> None:
    specs = write_csr(files.join(url, schema.SPARSE), counts)
    write_group(url, {"segment": digest, "shape": list(map(int, counts.shape)), "arrays": specs})


def read_words(url: str, digest: str) -> Matrix:
    try:
        notes = files.read_json(files.join(url, "zarr.json"))["attributes"]
        if notes["segment"] == digest:
            return read_csr(files.join(url, schema.SPARSE), notes["shape"], notes["arrays"])
    except (KeyError, TypeError, ValueError):
        pass
    raise DamagedDataError(f"{url} has been altered, or belongs to another segment.")

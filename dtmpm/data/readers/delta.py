"""The live files of a Delta Lake table, as its log lists them."""

import os
from urllib.parse import unquote

import pyarrow as pa
from dask.utils import natural_sort_key

from dtmpm import files
from dtmpm.data.readers.input_file import InputFile
from dtmpm.errors import InputError

DELTA_LOG = "_delta_log"

# With any other feature, such as deletion vectors, a live file is not simply some rows of the table.
_HARMLESS_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping"}


def live_files(folder: str) -> list[InputFile]:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(f"{folder} is a Delta table. To read it, pip install 'dtmpm[delta]'.") from None
    try:
        table = DeltaTable(folder, storage_options=_storage_options(folder))
        features = set(table.protocol().reader_features or ()) - _HARMLESS_FEATURES
        added = pa.table(table.get_add_actions(flatten=True))
    except DeltaError as error:
        raise InputError(f"{folder} is a Delta table whose log cannot be read ({error}).") from None
    metadata = table.metadata()
    if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
        features.add("columnMapping")
    if features:
        raise InputError(
            f"{folder} is a Delta table that uses {' and '.join(sorted(features))}, which dtmpm cannot read. "
            "Export its rows to Parquet."
        )
    if not len(added):
        raise InputError(f"{folder} is a Delta table with no rows.")
    # A file that is older than a column has gaps there.
    columns: dict[str, str | None] = dict.fromkeys(field.name for field in table.schema().fields)
    keys = {name: added[f"partition.{name}"].cast(pa.string()) for name in metadata.partition_columns}
    schema = frozenset(columns)  # Row tracking and the change feed keep columns of their own in the files.
    found = [
        InputFile(
            path.removeprefix("file://") if "://" in path else files.join(folder, path),
            added["size_bytes"][row].as_py(),
            columns | {name: values[row].as_py() for name, values in keys.items()},
            schema=schema,
        )
        for row, path in enumerate(map(unquote, added["path"].to_pylist()))
    ]
    return sorted(found, key=lambda file: natural_sort_key(file.url))


def _storage_options(folder: str) -> dict[str, str] | None:
    """Send deltalake, which has an S3 client of its own, to the endpoint that the files are read from."""
    if not folder.startswith("s3://"):
        return None
    system = files.filesystem(folder)[0]
    endpoint = (
        system.endpoint_url or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    )
    if not endpoint:
        return None
    allows_http = os.environ.get("AWS_ALLOW_HTTP", str(endpoint.startswith("http://")).lower())
    return {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": allows_http}

"""Nested values in one file: a zip archive of a JSON document and plain .npy arrays. Nothing is pickled."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy import sparse

from dtmpm import files
from dtmpm.errors import DamagedDataError, InputError
from dtmpm.features.kinds import MAP_KINDS

_DOCUMENT = "document.json"


def write_archive(url: str, format_name: str, version: int, content: Mapping[str, Any]) -> None:
    arrays: list[np.ndarray] = []
    document = {"format": format_name, "version": version, "content": _encode(content, arrays)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # Members without a date make the same model give the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    with files.replacing(url, durable=True) as file:
        file.write(buffer.getbuffer())


def read_archive(url: str, format_name: str, version: int) -> dict[str, Any]:
    stored = files.read_bytes(url)
    if not stored.startswith(b"PK"):
        raise InputError(f"{url} is not a {format_name} file.")
    try:
        with zipfile.ZipFile(io.BytesIO(stored)) as archive:
            document = json.loads(archive.read(_DOCUMENT)) if _DOCUMENT in archive.namelist() else {}
            require_format(url, document, format_name, version)
            return _decode(document["content"], archive)
    except InputError:
        raise
    except (zipfile.BadZipFile, EOFError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise DamagedDataError(f"{url} is truncated or altered ({error}).") from error


def require_format(url: str, document: Any, format_name: str, version: int) -> None:
    if not isinstance(document, dict) or document.get("format") != format_name:
        raise InputError(f"{url} is not a {format_name} file.")
    if document["version"] > version:
        raise InputError(
            f"{url} has format version {document['version']}, but this release of dtmpm reads up to "
            f"version {version}. Upgrade dtmpm."
        )


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return JSON in which each object has one key, naming the type of what it holds."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return {"objects": _encode(value.tolist(), arrays)}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": f"{len(arrays) - 1}.npy"}
    if sparse.issparse(value):
        matrix = sparse.csr_array(value)
        return {"csr": _encode([matrix.data, matrix.indices, matrix.indptr, matrix.shape], arrays)}
    if is_dataclass(value) and (kind := getattr(value, "kind", None)) in MAP_KINDS:
        parts = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        return {"map": _encode([kind, parts], arrays)}
    raise InputError(
        f"Cannot save {value!r}: a model file holds only numbers and text, never code. "
        "For a kernel, use one of the named ones."
    )


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decode(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    match tag:
        case "float":
            return float(content)
        case "tuple":
            return tuple(_decode(content, archive))
        case "dict":
            return {key: _decode(item, archive) for key, item in content.items()}
        case "objects":
            return np.array(_decode(content, archive), dtype=object)
        case "array":
            return np.load(io.BytesIO(archive.read(content)), allow_pickle=False)
        case "csr":
            data, indices, indptr, shape = _decode(content, archive)
            matrix = sparse.csr_array((data, indices, indptr), shape=shape)
            matrix.check_format()
            return matrix
        case "map":
            kind, parts = _decode(content, archive)
            if kind not in MAP_KINDS:
                raise InputError(f"The model uses a feature map, {kind!r}, that needs a newer dtmpm.")
            return resolve_name(MAP_KINDS[kind])(**parts)
    raise ValueError(f"unknown type {tag!r}")

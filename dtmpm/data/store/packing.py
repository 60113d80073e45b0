"""What the numbers in a zarr array stand for, by the CF conventions that xarray and netCDF write."""

import base64
import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dtmpm.errors import InputError

if TYPE_CHECKING:
    import zarr


@dataclass(frozen=True)
class Packing:
    """A stored value is one of the `gaps`, or stands for itself times `scale` plus `offset`.

    `kind` is "u" or "i" where whole numbers are stored with the other sign than they have.
    """

    gaps: tuple[Any, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    kind: str | None = None

    @classmethod
    def of(cls, array: "zarr.Array[Any]") -> "Packing":
        attributes: dict[str, Any] = dict(array.attrs)
        marks = [attributes.get("_FillValue"), attributes.get("missing_value")]
        if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attributes:
            marks.append(array.metadata.fill_value)
        marks = [each for mark in marks if mark is not None for each in np.ravel(mark).tolist()]
        if array.dtype.kind not in "iuf":
            return cls(() if array.dtype.kind == "b" else tuple(map(_as_text, marks)))
        signs = {("i", "true"): "u", ("u", "false"): "i"}
        try:
            return cls(
                tuple(map(_as_number, marks)),
                float(np.asarray(attributes.get("scale_factor", 1)).item()),
                float(np.asarray(attributes.get("add_offset", 0)).item()),
                signs.get((array.dtype.kind, str(attributes.get("_Unsigned")).lower())),
            )
        except (ValueError, TypeError, struct.error):
            raise InputError(
                f"{array.store_path} has a _FillValue, missing_value, scale_factor or add_offset "
                "that is not a number. Save it unpacked."
            ) from None

    @property
    def changes_values(self) -> bool:
        return self.scale != 1 or bool(self.offset or self.kind) or any(gap == gap for gap in self.gaps)

    def unpack(self, stored: NDArray[Any]) -> NDArray[Any]:
        """Return the values in this machine's byte order, with NaN or an empty text for a gap."""
        if not stored.dtype.isnative:
            stored = stored.astype(stored.dtype.newbyteorder("="))
        if stored.dtype.kind == "S":
            stored = np.char.decode(stored, "utf-8", "backslashreplace")
        if not self.changes_values:
            return stored
        if stored.dtype.kind not in "iuf":
            return np.where(np.isin(stored.astype(object), self.gaps), "", stored)
        meant = stored.view(f"{self.kind}{stored.itemsize}") if self.kind else stored
        is_scaled = self.scale != 1 or self.offset != 0
        values = meant * np.float64(self.scale) + self.offset if is_scaled else meant
        values = values.astype(np.result_type(values.dtype, np.float32), copy=not is_scaled)
        for gap in self.gaps:  # A Python float is compared in the array's precision, as it was stored.
            values[(stored == gap) | (meant == gap) if self.kind else stored == gap] = np.nan
        return values


def _as_text(mark: Any) -> str:
    return mark.decode(errors="backslashreplace") if isinstance(mark, bytes) else str(mark)


def _as_number(mark: Any) -> float:
    """In zarr 3, xarray writes a float as its eight bytes in base64.

    >>> _as_number("AAAAAICHw8A="), _as_number("NaN"), _as_number(-1)
    (-9999.0, nan, -1)
    """
    if isinstance(mark, str) and mark.endswith("="):
        return struct.unpack("<d", base64.b64decode(mark))[0]
    return mark if isinstance(mark, int) else float(mark)

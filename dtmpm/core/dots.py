"""The dot product that scores every dense row. Its result depends on the values and on nothing else."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dtmpm.core.arrays import Floats
from dtmpm.core.compiled import exact_kernel

_LANES = 8


def _typed_lane_sums(_: Any, row: Any, weights: Any) -> Any:
    """Return, for each k below 8, the sum of row[8j + k] * weights[8j + k] over the whole groups of 8.

    A compiler that is free to vectorise a sum orders it by the processor, and by the loop around it. A plain
    loop in a fixed order takes three times as long as this.
    """
    if not row.layout == weights.layout == "C":
        return None
    sums_type, lanes = types.UniTuple(types.float64, _LANES), ir.VectorType(ir.DoubleType(), _LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        sums = cgutils.alloca_once_value(builder, ir.Constant(lanes, [0.0] * _LANES))
        size = arrays[0].nitems
        with cgutils.for_range(builder, builder.udiv(size, size.type(_LANES))) as loop:
            factors = []
            for array, kind in zip(arrays, signature.args, strict=True):
                group = ir.VectorType(context.get_data_type(kind.dtype), _LANES)
                place = builder.gep(builder.bitcast(array.data, group.as_pointer()), [loop.index])
                found = builder.load(place, align=1)
                factors.append(found if group == lanes else builder.fpext(found, lanes))
            builder.store(builder.fadd(builder.load(sums), builder.fmul(*factors)), sums)
        found = [builder.extract_element(builder.load(sums), size.type(lane)) for lane in range(_LANES)]
        return context.make_tuple(builder, sums_type, found)

    return sums_type(row, weights), emit


_lane_sums: Any = intrinsic(_typed_lane_sums)


@exact_kernel
def dot(row: Floats, weights: Floats) -> float:
    """`weights` are float64, and at least as many as the row's values."""
    a, b, c, d, e, f, g, h = _lane_sums(row, weights)
    rest = 0.0
    for column in range(len(row) - len(row) % _LANES, len(row)):
        rest += row[column] * weights[column]
    return ((a + e) + (c + g)) + ((b + f) + (d + h)) + rest


@exact_kernel
def project_rows(X: Floats, directions: Floats, scores: Floats) -> None:
    for i in range(len(X)):
        for k in range(len(directions)):
            scores[i, k] = dot(X[i], directions[k])

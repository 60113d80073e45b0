"""Open X and y to learn from, and later rows in the same way."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import assert_all_finite

from dtmpm.core.arrays import Floats
from dtmpm.data.encoding import TEXT, Encoding
from dtmpm.data.held.dataset import HeldDataset, column_means, lazy_rows, rows_in_memory
from dtmpm.data.held.frames import FrameSurvey, learn_encoding
from dtmpm.data.held.lazy import is_lazy, is_zarr
from dtmpm.data.held.pairing import copies_of_labels
from dtmpm.data.labels.targets import LabelBlocks
from dtmpm.data.readers.frames import as_frame, frame_of_texts, is_frame, is_table, is_texts
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.store.packing import Packing
from dtmpm.data.store.zarr_rows import sampled_means
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import DtmpmWarning, InputError

Validate = Callable[..., Any]  # scikit-learn's `validate_data`, bound to an estimator.


class LearntColumns(NamedTuple):
    """What the training rows showed of the columns.

    A table of mixed columns goes through `encoding`. Plain numbers are used as they are, at their full
    precision, with each gap given its column's mean from `gap_fills`. `label_columns` held the labels and
    are left out. `column_order` lists names that are not all text, which scikit-learn does not keep.
    """

    encoding: Encoding | None = None
    gap_fills: Floats | None = None
    label_columns: list[str] | None = None
    column_order: list[str] | None = None


def open_to_learn(
    X: Any,
    y: Any,
    read_y: Callable[[Any, Sequence[int]], LabelBlocks],
    options: TableOptions,
    validate: Validate,
    doubts: list[DtmpmWarning],
) -> tuple[HeldDataset, LabelBlocks, LearntColumns]:
    """`read_y` takes y and the sizes of X's blocks. What the user should be told is added to `doubts`."""
    if not is_table(X):
        if options.embed:
            raise InputError("embed needs a frame with a column of texts, or a list of strings.")
        dataset, means = _numbers_to_learn(X, validate)
        return dataset, read_y(y, dataset.sizes), LearntColumns(gap_fills=means)
    X, options = as_frame(X, options)
    survey = FrameSurvey.to_learn(X, options)
    targets = read_y(y, survey.sizes)
    copies = _label_columns(survey, targets, getattr(y, "name", None))
    if left_out := list(map(str, copies)):
        doubts.append(
            DtmpmWarning(f"X holds the labels themselves, in {listed(left_out)}, which is left out.")
        )
        X = X.drop(columns=copies)
        survey = FrameSurvey.to_learn(X, options)
    encoding, means = learn_encoding(survey, doubts), None
    if encoding is None and not is_lazy(X):
        dataset, means = _numbers_to_learn(X, validate)
    else:
        validate(_header(X), skip_check_array=True)
        dataset = survey.rows(encoding)
        if encoding is None:
            dataset = dataset.filled(means := survey.means)
    order = None if all(isinstance(column, str) for column in X.columns) else list(map(str, X.columns))
    return dataset, targets, LearntColumns(encoding, means, left_out or None, order)


def open_alike(
    X: Any, learnt: LearntColumns, names: list[str], n_columns: int, validate: Validate
) -> HeldDataset:
    """Read X as the training rows were. They had `n_columns`, with these `names` if all were text."""
    encoding, fills = learnt.encoding, learnt.gap_fills
    if encoding is not None and [c.kind for c in encoding.used] == [TEXT] and _is_one_column(X):
        X = frame_of_texts(X, encoding.used[0].name)
    elif is_table(X):
        X = as_frame(X, TableOptions())[0]
        if learnt.label_columns and len(X.columns) > n_columns:
            X = X.drop(columns=[column for column in X.columns if str(column) in learnt.label_columns])
        X = _in_order(X, learnt.column_order or [])
    if encoding is not None:
        if is_frame(X):
            return FrameSurvey.of(X).rows(encoding)
        if not encoding.is_plain:
            raise InputError(
                "The estimator was fitted on a frame with mixed column types, so X must be such a frame."
            )
        fills = np.array([column.fill for column in encoding.used])
    if names and is_frame(X) and list(X.columns) != names and set(names) <= set(X.columns):
        X = X[names]
    dataset, _, may_have_gaps = _numbers(X, validate)
    return dataset.filled(fills) if may_have_gaps and fills is not None else dataset


def _numbers(X: Any, validate: Validate) -> tuple[HeldDataset, Floats | None, bool]:
    """Also return the columns' means, if X is dense and in memory, and whether it may have gaps."""
    if is_lazy(X):
        dataset = FrameSurvey.of(X).rows(None) if is_frame(X) else lazy_rows(X)
        validate(_header(X) if is_frame(X) else np.empty((0, dataset.n_features)), skip_check_array=True)
        return dataset, None, not dataset.is_sparse
    X = np.ma.filled(X.astype(float), np.nan) if isinstance(X, np.ma.MaskedArray) else X
    X = validate(X, accept_sparse="csr", dtype=[np.float64, np.float32], ensure_all_finite=False)
    if sparse.issparse(X):
        assert_all_finite(X, input_name="X")
        return rows_in_memory(X), None, False
    return rows_in_memory(X), *column_means(X)


def _numbers_to_learn(X: Any, validate: Validate) -> tuple[HeldDataset, Floats | None]:
    dataset, means, may_have_gaps = _numbers(X, validate)
    if is_zarr(X) and Packing.of(X).gaps:
        means = sampled_means(dataset.readers, dataset.sizes, local=dataset.in_memory)
    return dataset.filled(means) if may_have_gaps and means is not None else dataset, means


def _header(frame: Any) -> pd.DataFrame:
    return getattr(frame, "_meta", frame)


def _in_order(frame: Any, names: list[str]) -> Any:
    columns = {str(column): column for column in frame.columns}
    is_reordered = list(columns) != names and sorted(map(str, frame.columns)) == sorted(set(names))
    return frame[[columns[name] for name in names]] if is_reordered else frame


def _is_one_column(X: Any) -> bool:
    """Texts that are all missing have no type to go by."""
    return is_texts(X) or (isinstance(X, list | tuple | pd.Series) and np.ndim(X) == 1)


def _label_columns(survey: FrameSurvey, targets: LabelBlocks, name: Any) -> list[Any]:
    """Look in the block that has the most labels."""
    at, look = targets.most_labeled_block, partial(copies_of_labels, name)
    block = survey.parts[at], targets.blocks[at], targets.numbered(np.array([]))[at]
    return next(run_tasks(look, [block], title=None, local=not is_lazy(survey.frame)))

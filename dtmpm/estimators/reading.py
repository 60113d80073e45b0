"""How an estimator reads X: what `fit` finds out about the columns is applied to all later rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.validation import validate_data

from dtmpm.data.encoding import TEXT, Encoding
from dtmpm.data.readers.frames import as_frame, frame_of_texts, is_frame, is_table, is_texts
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.options import TableOptions
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.estimators.frames import FrameSurvey, learn_encoding
from dtmpm.estimators.inputs import RowBlocks, column_means, is_lazy, lazy_rows, rows_in_memory
from dtmpm.estimators.pairing import copies_of_labels
from dtmpm.estimators.targets import Targets


class ReadsX(BaseEstimator):
    """A table of mixed columns goes through `encoding_`. Plain numbers are used as they are, at their
    full precision, with each gap given its column's mean from `gap_fills_`.
    """

    unlabeled: Any
    spellings: str | None
    encoding_: Encoding | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _table_options(self) -> TableOptions:
        return TableOptions()

    @property
    def _feature_name(self) -> Callable[[int], str]:
        if self.encoding_ is not None:
            return self.encoding_.feature_name
        return (
            list(self.feature_names_in_).__getitem__ if hasattr(self, "feature_names_in_") else "x{}".format
        )

    def _targets(self, y: Any, sizes: Sequence[int]) -> Targets:
        return Targets.of(y, sizes, self.unlabeled, self.spellings)

    def _learn_rows(self, X: Any, y: Any, doubts: list[DtmpmWarning]) -> tuple[RowBlocks, Targets]:
        self.encoding_ = None
        if not is_table(X):
            if self._table_options().embed:
                raise InputError("embed needs a frame with a column of texts, or a list of strings.")
            rows = self._numbers(X, fitting=True)
            return rows, self._targets(y, rows.sizes)
        X, options = as_frame(X, self._table_options())
        survey = FrameSurvey.to_learn(X, options)
        targets = self._targets(y, survey.sizes)
        if copies := _label_columns(survey, targets, getattr(y, "name", None)):
            names = listed(list(map(str, copies)))
            doubts.append(DtmpmWarning(f"X holds the labels themselves, in {names}, which is left out."))
            self.label_columns_ = [str(column) for column in copies]
            survey = FrameSurvey.to_learn(X.drop(columns=copies), options)
        if not all(isinstance(column, str) for column in survey.frame.columns):
            self.column_order_ = list(map(str, survey.frame.columns))  # scikit-learn keeps only text names.
        self.encoding_ = encoding = learn_encoding(survey, doubts)
        if encoding is None and not is_lazy(X):
            rows = self._numbers(survey.frame, fitting=True)
        else:
            validate_data(self, _header(survey.frame), skip_check_array=True)
            rows = survey.rows(encoding)
            if encoding is None:
                self.gap_fills_ = survey.means
                rows = rows.filled(self.gap_fills_)
            elif encoding.is_plain:
                self.gap_fills_ = np.array([column.fill for column in encoding.used])
        return rows, targets

    def _rows(self, X: Any) -> RowBlocks:
        encoding = self.encoding_
        if encoding is not None and encoding.embedding:
            encoding = encoding.with_model_at(self._table_options().embedding_model)
        if encoding is not None and [c.kind for c in encoding.used] == [TEXT] and _is_one_column(X):
            X = frame_of_texts(X, encoding.used[0].name)
        elif is_table(X):
            X = as_frame(X, TableOptions())[0]
            if hasattr(self, "label_columns_") and len(X.columns) > self.n_features_in_:
                X = X.drop(columns=[column for column in X.columns if str(column) in self.label_columns_])
            X = _in_order(X, getattr(self, "column_order_", []))
        if encoding is not None and is_frame(X):
            return FrameSurvey.of(X).rows(encoding)
        if encoding is not None and not encoding.is_plain:
            raise InputError(
                "The estimator was fitted on a frame with mixed column types, so X must be such a frame."
            )
        names = list(getattr(self, "feature_names_in_", ()))
        if names and is_frame(X) and list(X.columns) != names and set(names) <= set(X.columns):
            X = X[names]
        return self._numbers(X, fitting=False)

    def _numbers(self, X: Any, *, fitting: bool) -> RowBlocks:
        if is_lazy(X):
            rows = FrameSurvey.of(X).rows(None) if is_frame(X) else lazy_rows(X)
            header = _header(X) if is_frame(X) else np.empty((0, rows.n_features))
            validate_data(self, header, reset=fitting, skip_check_array=True)
            may_have_gaps = not rows.is_sparse
        else:
            checks = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}
            X = np.ma.filled(X.astype(float), np.nan) if isinstance(X, np.ma.MaskedArray) else X
            X = validate_data(self, X, reset=fitting, **checks)
            rows, may_have_gaps = rows_in_memory(X), False
            if sparse.issparse(X):
                assert_all_finite(X, input_name="X")
            else:
                means, may_have_gaps = column_means(X)
                if fitting:
                    self.gap_fills_ = means
        return rows.filled(self.gap_fills_) if may_have_gaps and hasattr(self, "gap_fills_") else rows


def _header(frame: Any) -> pd.DataFrame:
    return getattr(frame, "_meta", frame)


def _in_order(frame: Any, names: list[str]) -> Any:
    columns = {str(column): column for column in frame.columns}
    is_reordered = list(columns) != names and sorted(map(str, frame.columns)) == sorted(set(names))
    return frame[[columns[name] for name in names]] if is_reordered else frame


def _is_one_column(X: Any) -> bool:
    """Texts that are all missing have no type to go by."""
    return is_texts(X) or (isinstance(X, list | tuple | pd.Series) and np.ndim(X) == 1)


def _label_columns(survey: FrameSurvey, targets: Targets, name: Any) -> list[Any]:
    """Look in the block that has the most labels."""
    at, look = targets.most_labeled_block, partial(copies_of_labels, name)
    block = survey.parts[at], targets.blocks[at], targets.numbered(np.array([]))[at]
    return next(run_tasks(look, [block], title=None, local=not is_lazy(survey.frame)))

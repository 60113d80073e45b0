"""Save and load fitted estimators without pickle."""

import os
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import dtmpm
from dtmpm import files
from dtmpm.data.encoding import Encoding
from dtmpm.errors import InputError
from dtmpm.estimators.base import Labeler
from dtmpm.learners.methods import METHODS
from dtmpm.runs.models import read_model, write_model
from dtmpm.runs.run import open_run

_ESTIMATORS = sorted({method.estimator for method in METHODS.values()} - {""})
_SAVED_APART = ("model_", "model_classes_", "encoding_", "transduction_", "order_is_lost_")
_NOT_BY_CLASS = ("history_", "candidates_", "explanation_", "learning_curve_")


def save_model(estimator: Labeler, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file, at a path or a URL. It replaces only another model file.

    Everything is kept but `transduction_`, which grows with the training rows.

    >>> import tempfile
    >>> model = dtmpm.MPM(reg=0.1).fit([[0.0], [1.0], [8.0], [9.0]], ["low", "low", "high", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(model, f"{folder}/model.zip")
    ...     load_model(f"{folder}/model.zip").predict([[7.0]]).tolist()
    ['high']
    """
    name = type(estimator).__name__
    if name not in _ESTIMATORS or not isinstance(estimator, Labeler):
        raise InputError(f"save_model takes one of {', '.join(_ESTIMATORS)}, not a {name}.")
    check_is_fitted(estimator)
    url = files.absolute(path)
    if files.exists(url):
        _require_model_file(url)
    parameters = estimator.get_params(deep=False)
    if isinstance(parameters["random_state"], np.random.RandomState):
        parameters["random_state"] = None
    about = {
        "estimator": name,
        "parameters": parameters,
        "classes": estimator.model_classes_,
        "encoding": None if estimator.encoding_ is None else estimator.encoding_.to_json(),
        "attributes": {
            key: value
            for key, value in vars(estimator).items()
            if key.endswith("_") and key not in _SAVED_APART
        },
    }
    write_model(url, estimator.model_, about)


def load_model(path: str | os.PathLike[str]) -> Labeler:
    """Return the estimator in a file that `save_model` wrote, or in a run that `dtmpm fit` wrote."""
    url = files.absolute(path)
    filesystem, name = files.filesystem(url)
    run = None if filesystem.isfile(name) else open_run(url)
    model, about = read_model(url) if run is None else run.model_file
    if about.get("estimator") == "":
        raise InputError(f"{url} took hints as they are, and has no model. Fit it with --method auto.")
    if about.get("estimator") not in _ESTIMATORS:
        raise InputError(f"{url} does not hold an estimator that this release of dtmpm knows.")
    estimator = getattr(dtmpm, about["estimator"])(**about["parameters"])
    vars(estimator).update(about["attributes"], model_=model, model_classes_=_classes(about["classes"]))
    if run is not None:
        estimator.summary_ = run.summary
        _sort_figures(estimator)
    estimator.encoding_ = encoding = _encoding(about["encoding"])
    if encoding and encoding.header and not encoding.is_plain:
        # A run counts the features after encoding, and scikit-learn the columns before it.
        estimator.n_features_in_ = len(encoding.header.inputs)
        if encoding.header.named and not hasattr(estimator, "feature_names_in_"):
            estimator.feature_names_in_ = np.array(encoding.header.inputs, dtype=object)
    return estimator


def _sort_figures(estimator: Labeler) -> None:
    """A run's figures follow its own order of classes, and an estimator's follow `classes_`."""
    order, figures = np.argsort(estimator.model_classes_).tolist(), estimator.__dict__
    if len(order) > 2:
        for name, value in figures.items():
            is_list = name.endswith("_") and name not in _NOT_BY_CLASS and isinstance(value, list)
            if is_list and len(value) == len(order):
                figures[name] = [value[at] for at in order]
    elif order == [1, 0]:
        for name, value in figures.items():
            if name in ("class_ratio", "class_ratio_") and isinstance(value, float):
                figures[name] = 1 - value
            elif name == "ratio_interval_":
                figures[name] = [1 - end for end in value[::-1]]
            elif name == "class_shares_":
                figures[name] = value[::-1]
            elif name == "minimax_intercept_":
                figures[name] = -value


def _require_model_file(url: str) -> None:
    try:
        read_model(url)
    except (InputError, IsADirectoryError) as error:
        raise InputError(f"{url} exists and is not a model file, so it is left alone.") from error


def _encoding(saved: dict[str, Any] | None) -> Encoding | None:
    """A run on a matrix or on svmlight rows takes its input as it is."""
    encoding = None if saved is None else Encoding.from_json(saved)
    if encoding is None or encoding.header is None or encoding == Encoding.of_matrix(encoding.n_features):
        return None
    return encoding


def _classes(saved: Any) -> np.ndarray:
    """A run lists its labels as text. Those that are plainly whole numbers become numbers."""
    if isinstance(saved, np.ndarray):
        return saved
    whole = all(label.removeprefix("-").isdecimal() and str(int(label)) == label for label in saved)
    return np.array([int(label) for label in saved] if whole else saved)

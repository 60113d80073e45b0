"""Label millions of rows from a few dozen labelled ones."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dtmpm.errors import DtmpmWarning, InputError
    from dtmpm.estimators.auto import AutoLabeler
    from dtmpm.estimators.large_margin import LargeMargin
    from dtmpm.estimators.mpm import MPM, TMPM
    from dtmpm.estimators.persistence import load_model, save_model
    from dtmpm.estimators.splitter import LabeledKFold
    from dtmpm.estimators.validation import fit_on_validation
    from dtmpm.project import Project

__version__ = "0.3.0"

__all__ = [
    "MPM",
    "TMPM",
    "AutoLabeler",
    "DtmpmWarning",
    "InputError",
    "LabeledKFold",
    "LargeMargin",
    "Project",
    "fit_on_validation",
    "load_model",
    "save_model",
]

# Imported on first use: workers and `dtmpm --help` must not pay for scikit-learn.
_HOMES = {
    "AutoLabeler": "estimators.auto",
    "DtmpmWarning": "errors",
    "InputError": "errors",
    "LabeledKFold": "estimators.splitter",
    "LargeMargin": "estimators.large_margin",
    "MPM": "estimators.mpm",
    "Project": "project",
    "TMPM": "estimators.mpm",
    "fit_on_validation": "estimators.validation",
    "load_model": "estimators.persistence",
    "save_model": "estimators.persistence",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dtmpm' has no attribute {name!r}")
    return getattr(import_module(f"dtmpm.{_HOMES[name]}"), name)

"""The methods that `dtmpm fit` offers, by name. Each is imported when it is first used."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from dtmpm.errors import InputError, SettingError

if TYPE_CHECKING:
    from dtmpm.engine.source import Source
    from dtmpm.learners.base import Fit, Hooks

# Settings with a flag of their own. The others go through --set.
FLAGS = {
    "reg": "--reg",
    "class_ratio": "--ratio",
    "goal": "--goal",
    "kernel": "--kernel",
    "gamma": "--gamma",
    "manifold": "--manifold",
    "n_components": "--components",
    "random_state": "--seed",
}


@dataclass(frozen=True)
class Method:
    """`estimator` is the public name of the method's scikit-learn face, if it has one."""

    module: str
    learner_name: str
    settings_name: str
    estimator: str
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def learner(self) -> "Callable[[Source, Any, Hooks], Fit]":
        return resolve_name(f"{self.module}:{self.learner_name}")

    @property
    def settings_class(self) -> Any:
        return resolve_name(f"{self.module}:{self.settings_name}")


_LARGE_MARGIN = ("dtmpm.learners.large_margin.fit", "fit_large_margin", "LargeMarginSettings", "LargeMargin")

METHODS = {
    "auto": Method("dtmpm.learners.auto.fit", "fit_auto", "AutoSettings", "AutoLabeler"),
    "tmpm": Method("dtmpm.learners.tmpm.fit", "fit_tmpm", "TMPMSettings", "TMPM"),
    "mpm": Method("dtmpm.learners.mpm", "fit_mpm", "MPMSettings", "MPM"),
    "psi": Method(*_LARGE_MARGIN, {"loss": "psi"}),
    "hinge": Method(*_LARGE_MARGIN, {"loss": "hinge"}),
    "hints": Method("dtmpm.learners.as_hinted", "fit_hints", "HintSettings", ""),
}
DEFAULT_METHOD, HINTS_METHOD = "auto", "hints"


def make_settings(name: str, chosen: Mapping[str, Any]) -> Any:
    """Return the method's settings, refusing any choice that the method would ignore."""
    method = METHODS[name]
    known = _names(method)
    for setting in chosen:
        if setting not in known:
            raise InputError(_not_taken(name, setting))
    try:
        settings = method.settings_class(**{**method.defaults, **chosen})
    except SettingError as error:
        raise InputError(f"{_flag(error.setting)} {error.complaint}") from None
    if "n_neighbors" in chosen and not settings.manifold:
        raise InputError("--set n_neighbors has no effect without --manifold. Add that, or leave it out.")
    return settings


def _names(method: Method) -> list[str]:
    return [setting.name for setting in fields(method.settings_class)]


def _flag(setting: str) -> str:
    return FLAGS.get(setting, f"--set {setting}")


def _not_taken(name: str, setting: str) -> str:
    if takers := [other for other, method in METHODS.items() if setting in _names(method)]:
        return (
            f"{_flag(setting)} has no effect on --method {name}. "
            f"Leave it out, or choose --method {' or '.join(takers)}."
        )
    return (
        f"--set {setting}: --method {name} has no such parameter. It has {', '.join(_names(METHODS[name]))}."
    )

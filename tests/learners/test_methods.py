from dataclasses import fields

import pytest

import dtmpm
from dtmpm.errors import InputError
from dtmpm.learners.methods import METHODS, make_settings


@pytest.mark.parametrize("name", [name for name in METHODS if METHODS[name].estimator])
def test_set_reaches_every_parameter_of_the_estimator(name):
    parameters = getattr(dtmpm, METHODS[name].estimator)().get_params()
    about_reading = {"unlabeled", "spellings", "embed", "embedding_model", "embed_all", "embed_sparingly"}
    assert {field.name for field in fields(make_settings(name, {}))} == parameters.keys() - about_reading


def test_a_method_presets_its_loss():
    assert [make_settings(name, {}).loss for name in ("psi", "hinge")] == ["psi", "hinge"]
    assert make_settings("psi", {"loss": "sigmoid"}).loss == "sigmoid"


@pytest.mark.parametrize(
    ("name", "chosen", "message"),
    [
        ("mpm", {"class_ratio": 0.5}, "--ratio has no effect on --method mpm"),
        ("psi", {"reg": 1.0}, "--reg has no effect on --method psi"),
        ("auto", {"kernel": "rbf"}, "--kernel has no effect on --method auto.*tmpm"),
        ("tmpm", {"C3": 1}, "--set C3 has no effect.*psi or hinge"),
        ("tmpm", {"colour": 1}, "no such parameter.*reg_kind"),
        ("tmpm", {"gamma": 1.0}, "--gamma .*rbf"),
        ("tmpm", {"n_neighbors": 3}, "without --manifold"),
        ("tmpm", {"class_ratio": 1.5}, "--ratio must .*below 1"),
        ("hinge", {"C1": 0}, "--set C1 must"),
    ],
)
def test_what_would_be_ignored_or_is_out_of_range_is_refused_by_its_flag(name, chosen, message):
    with pytest.raises(InputError, match=message):
        make_settings(name, chosen)

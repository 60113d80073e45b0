from dataclasses import fields

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from dtmpm import MPM, TMPM, AutoLabeler, LargeMargin


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")
@parametrize_with_checks(
    [MPM(), TMPM(), LargeMargin(), AutoLabeler()],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "-1 marks an unlabelled row"},
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [MPM(), TMPM(), LargeMargin(), AutoLabeler()])
def test_parameters_are_the_learners_settings(estimator):
    defaults = {field.name: field.default for field in fields(estimator._settings)}
    own = {name: getattr(estimator, name) for name in estimator._not_settings}
    assert estimator.get_params() == defaults | own

import numpy as np
import pytest

from dtmpm.mail.labels import CORRECTED, IMPLIED, MailLabel
from dtmpm.mail.support import supported_cutoff
from dtmpm.mail.verdicts import HAM

SURE_SPAM = np.linspace(0.999, 0.9999, 1000)
ARCHIVE = np.concatenate([np.full(3000, 0.001), SURE_SPAM])


def good(count, reason=CORRECTED):
    return {bytes([reason, *divmod(number, 256)]): MailLabel(HAM, reason) for number in range(count)}


def called(labels, archive=ARCHIVE):
    return int(np.sum(archive >= supported_cutoff(labels, archive)))


def test_more_labels_of_good_mail_let_more_be_called_spam():
    counts = [called(good(count)) for count in (2, 28, 400)]
    assert counts[0] < 150
    assert counts[1] == 500
    assert 850 < counts[2] < 1000


def test_sent_and_answered_mail_earns_no_trust():
    assert called(good(2) | good(400, IMPLIED)) == called(good(2))


def test_the_model_may_expect_to_lose_at_most_a_hundredth_of_good_mail():
    archive = np.concatenate([np.full(100, 0.001), np.linspace(0.9, 0.99, 1000)])
    doubt = 1 - archive
    lost = doubt[archive >= supported_cutoff(good(400), archive)].sum()
    assert lost / doubt.sum() == pytest.approx(0.01, abs=0.001)


@pytest.mark.parametrize("archive", [np.empty(0), np.full(50, 0.1), np.linspace(0.5, 0.89, 50)])
def test_nothing_is_spam_where_nothing_is_sure(archive):
    assert called(good(400), archive) == 0


@pytest.mark.parametrize("rounding", [-1e-8, 1e-8])
def test_no_verdict_hangs_on_the_last_digits_of_a_probability(rounding):
    assert np.sum(ARCHIVE + rounding >= supported_cutoff(good(28), ARCHIVE)) == 500

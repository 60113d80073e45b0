import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from dtmpm.learners.model import Model
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.habits import Habits
from dtmpm.mail.kept import History, with_word_odds
from dtmpm.mail.message import count_words
from dtmpm.mail.state import open_state
from pipelines.mail_corpus import Mail, generate, give_labels, mail, mbox_entry


def started(box):
    paths = box.deliver(generate(240))
    ham, spam = ([path for path in paths if box.truth[path] == kind] for kind in (False, True))
    give_labels(box.state, box.truth, ham[:6] + spam[:6])
    return box.sync()


def test_marks_of_missed_spam_catch_more_and_the_guesses_are_no_labels(empty):
    assert "Marking missed spam" in started(empty)["advice"][-1]
    unmarked = shutil.copytree(empty.state, empty.folder / "unmarked")
    missed = [path for path in empty.unlabeled("unsure") if empty.truth[path]]
    give_labels(empty.state, empty.truth, missed[:15])
    assert empty.sync()["labels"] == {"ham": 6, "spam": 21}
    assert open_state(empty.state).manifest.uses_kept_mail
    new = set(empty.deliver(generate(40, spam_share=0.75, seed=1)))
    called = []
    for state in (empty.state, unmarked):
        empty.state = state
        empty.sync()
        called.append(new.intersection(empty.unlabeled("spam")))
    assert len(called[0]) > 1.4 * len(called[1])
    assert all(empty.truth[path] for path in called[0])


def test_a_new_kind_of_mail_stays_unsure_until_one_is_labelled(empty, run):
    started(empty)
    strange = " ".join(f"wort{letter}{other}" for letter in "abcdef" for other in "ghijkl")
    text = "Subject: free offer\n\nclick urgent prize winner cash pills {} {}\n"
    paths = empty.deliver([Mail(text.format(strange, number).encode(), False) for number in range(20)])
    for options in ((), ("--relearn",)):
        empty.sync(*options)
        assert set(paths) <= set(empty.unlabeled("unsure"))
    assert run("classify", "--state", empty.state, stdin=Path(paths[0]).read_bytes())[1] == "unsure\n"
    empty.label("--spam", paths[0])
    empty.sync()
    assert float(empty.rows()[paths[1]]["spam_probability"]) > 0.9


def from_(sender, message):
    return Mail(re.sub(rb"^From: .*", b"From: " + sender, message.raw), message.is_spam)


def test_a_correspondent_is_spared_until_a_message_of_theirs_is_marked(empty, run):
    started(empty)
    letter = b"From: reader@example.org\nTo: Shop <Shop@example.net>, reader@example.org\n\nmy order\n"
    empty.deliver([Mail(letter, False)], ".Sent")
    offers = generate(40, spam_share=1, seed=1)
    known = empty.deliver(from_(b"The Shop <shop@example.net>", offer) for offer in offers[:20])
    forged = empty.deliver(from_(b"reader@example.org", offer) for offer in offers[20:])
    empty.sync("--spam-cutoff", "0.8")
    assert set(known) <= set(empty.unlabeled("unsure"))
    assert len(set(forged) & set(empty.unlabeled("spam"))) > 15
    assert run("classify", "--state", empty.state, stdin=Path(known[1]).read_bytes())[1] == "unsure\n"
    empty.label("--spam", known[0])
    empty.sync()
    assert len(set(known) & set(empty.unlabeled("spam"))) > 15


def test_mail_that_was_passed_over_between_marks_is_learnt_as_good(empty):
    started(empty)
    offers = generate(40, spam_share=1, seed=2)
    club = b"gardeners club tulips bulbs compost hedge newsletter members allotment\n"
    day = [Mail(offer.raw + club, False) if number % 4 == 1 else offer for number, offer in enumerate(offers)]
    paths = empty.deliver(day)
    empty.sync("--spam-cutoff", "0.999999")
    give_labels(empty.state, empty.truth, [path for path in paths if empty.truth[path]])
    empty.sync("--spam-cutoff", "auto")
    later = generate(70, spam_share=1, seed=3)
    letters = empty.deliver(Mail(offer.raw + club, False) for offer in later[:10])
    others = empty.deliver(later[10:])
    empty.sync()
    assert set(letters).isdisjoint(empty.unlabeled("spam"))
    assert len(set(others) & set(empty.unlabeled("spam"))) >= 20


@pytest.mark.parametrize("then", ["labelled", "archived", "deleted"])
def test_a_correspondent_outlasts_what_becomes_of_the_letter(empty, then):
    started(empty)
    text = b"From: reader@example.org\nTo: shop@example.net\n\nmy order\n"
    (letter,) = empty.deliver([Mail(text, False)], ".Sent")
    empty.sync()
    if then == "labelled":
        empty.label("--ham", letter)
    elif then == "archived":
        empty.move(letter, ".Archive")
    else:
        Path(letter).unlink()
    offers = generate(20, spam_share=1, seed=1)
    known = empty.deliver(from_(b"shop@example.net", offer) for offer in offers[:10])
    forged = empty.deliver(from_(b"reader@example.org", offer) for offer in offers[10:])
    empty.sync("--spam-cutoff", "0.8", "--relearn")
    called = set(empty.unlabeled("spam"))
    assert called.isdisjoint(known)
    assert len(called.intersection(forged)) > 5


def test_junking_a_correspondents_spam_before_a_sync_sees_it_is_a_label(empty):
    started(empty)
    empty.deliver([Mail(b"From: reader@example.org\nTo: shop@example.net\n\nmy order\n", False)], ".Sent")
    empty.sync("--spam-cutoff", "0.8")
    for path in empty.deliver(from_(b"shop@example.net", offer) for offer in generate(5, 1, seed=1)):
        empty.move(path, ".Junk")
    assert empty.sync()["corrections"] == 5


def test_an_archive_that_was_unmounted_gets_its_verdicts_back(empty):
    started(empty)
    missed = [path for path in empty.unlabeled("unsure") if empty.truth[path]]
    give_labels(empty.state, empty.truth, missed[:3])
    empty.sync()
    before = {path: row["verdict"] for path, row in empty.rows().items()}
    away = empty.maildir.rename(empty.folder / "away")
    empty.maildir.mkdir()
    assert empty.sync()["messages"] == 0
    away.replace(empty.maildir)
    empty.sync()
    assert {path: row["verdict"] for path, row in empty.rows().items()} == before


def test_only_mail_that_is_known_to_be_read_was_looked_at(account, tmp_path):
    account.flag(account.ham[0], "\\Seen")
    (tmp_path / "old.mbox").write_bytes(b"".join(mbox_entry(one.raw) for one in generate(3, seed=90)))
    mail("sync", account.state, account.archive, tmp_path / "old.mbox")
    state = open_state(account.state)
    habits = Habits.of(state, Catalog.from_arrays(state.read("catalog")), state.verdicts().keys)
    assert (len(habits.looked_at), habits.looked_at.sum()) == (43, 1)


def test_without_marks_word_odds_mend_the_order_and_keep_the_share_of_spam():
    messages, rng = generate(600), np.random.default_rng(0)
    is_spam = np.array([message.is_spam for message in messages])
    X = count_words(message.raw.partition(b"\n\n")[2].split() for message in messages)
    scores = np.where(is_spam, 1.0, -1.0) + rng.normal(0, 0.7, len(is_spam))
    y, nobody = np.where(np.arange(600) < 20, is_spam, -1), np.zeros(600, bool)
    history = History(X, y, scores > 1, ~nobody, nobody, 0)
    called = with_word_odds(Model.constant(np.zeros(())), scores, history).held_out > 0.5
    assert abs(called.sum() - np.sum(scores > 0)) <= 1
    assert np.sum(is_spam & ~called) == 0 < np.sum(is_spam & (scores <= 0))

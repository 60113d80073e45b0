import re
from pathlib import Path

from dtmpm.mail.state import open_state
from pipelines.mail_corpus import Mail, generate, give_labels


def started(box):
    paths = box.deliver(generate(240))
    ham, spam = ([path for path in paths if box.truth[path] == kind] for kind in (False, True))
    give_labels(box.state, box.truth, ham[:6] + spam[:6])
    return box.sync()


def test_marks_of_missed_spam_catch_more_and_the_guesses_are_no_labels(empty):
    assert "Marking missed spam" in started(empty)["advice"][-1]
    before = len(empty.unlabeled("spam"))
    give_labels(
        empty.state, empty.truth, [path for path in empty.unlabeled("unsure") if empty.truth[path]][:3]
    )
    summary, called = empty.sync(), empty.unlabeled("spam")
    assert open_state(empty.state).manifest.uses_kept_mail
    assert summary["labels"] == {"ham": 6, "spam": 9}
    assert len(called) > 1.4 * before
    assert all(empty.truth[path] for path in called)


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
    later = generate(20, spam_share=1, seed=3)
    letters = empty.deliver(Mail(offer.raw + club, False) for offer in later[:10])
    others = empty.deliver(later[10:])
    empty.sync()
    assert set(letters).isdisjoint(empty.unlabeled("spam"))
    assert len(set(others) & set(empty.unlabeled("spam"))) >= 5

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

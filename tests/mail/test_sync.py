import gzip
import os
import shutil
from itertools import chain
from pathlib import Path

import pytest

from dtmpm.mail import segments
from dtmpm.mail.message import FEATURES_VERSION
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import open_state
from pipelines.mail_corpus import Mail, generate, give_labels, mail, mbox_entry, table


def snapshot(folder):
    return {path: (path.stat().st_ctime_ns, path.stat().st_size) for path in folder.rglob("[!.]*")}


def test_a_few_labels_label_the_archive_and_leave_it_untouched(box):
    before = snapshot(box.maildir)
    box.label("--forget", next(iter(box.truth)))
    assert box.sync()["generation"] == 2
    assert box.rows().keys() == box.truth.keys()
    assert box.error() < 0.03
    assert snapshot(box.maildir) == before


def test_with_nothing_new_nothing_is_written(box):
    before = snapshot(box.state)
    summary = box.sync()
    assert (summary["generation"], summary["relabeled"], summary["messages"]) == (1, False, 120)
    assert snapshot(box.state) == before


def test_only_new_messages_are_parsed_and_exported_since(box):
    before = box.rows()
    new = box.deliver(generate(10, seed=1))
    summary = box.sync()
    changed = {
        path
        for path, row in box.rows().items()
        if path in before and row["verdict"] != before[path]["verdict"]
    }
    assert (summary["parsed"], summary["changed"], summary["space_fitted"]) == (10, len(changed), False)
    assert box.rows("--since", 1).keys() == {*new, *changed}
    assert box.rows("--since", 2) == {}


def test_moved_flagged_and_copied_messages_are_known_again(box):
    first, second, third = list(box.truth)[:3]
    os.rename(first, flagged := first.replace("/new/", "/cur/") + ":2,S")
    moved = box.move(second, ".Archive")
    (box.maildir / ".Archive" / "cur" / "copy").write_bytes(
        b"Status: RO\r\n" + Path(third).read_bytes().replace(b"\n", b"\r\n")
    )
    summary = box.sync()
    assert (summary["generation"], summary["parsed"], summary["messages"]) == (1, 0, 120)
    assert all(box.rows()[path]["label"] for path in (flagged, moved, third))


def test_a_compacted_mbox_is_known_again_and_its_offsets_can_be_labelled(empty):
    entries, path = [mbox_entry(message.raw) for message in generate(30)], empty.folder / "Inbox"
    path.write_bytes(b"".join(entries))
    mail("sync", empty.state, path)
    path.write_bytes(b"".join(entries[10:]))
    summary = mail("sync", empty.state, path)
    assert (summary["parsed"], summary["deleted"]) == (0, 10)
    empty.label("--spam", source := f"{path}:{len(entries[10])}")
    mail("sync", empty.state, path)
    assert [(row["source"], row["message_id"]) for row in empty.rows("--since", 2).values()] == [
        (source, "0.11@example.org")
    ]
    with pytest.raises(SystemExit, match="No message starts at"):
        empty.label("--spam", f"{path}:7")


def test_deleted_messages_leave_the_exports_and_their_labels_still_teach(box):
    for path in list(box.truth)[:30]:
        os.remove(path)
    summary = box.sync()
    assert (summary["deleted"], sum(summary["labels"].values()), len(box.rows())) == (30, 30, 90)
    assert box.error() < 0.03
    assert box.label("--forget", "<0.0@example.org>")["changed"] == 1


def test_a_deleted_message_leaves_the_state_and_other_segments_stay(box):
    box.deliver([Mail(b"Subject: %s\n\ntext" % word, False) for word in (b"confidential", b"public")])
    box.sync()
    *others, holding = open_state(box.state).manifest.segments
    os.remove(list(box.truth)[-2])
    box.sync()
    *kept, rewritten = (state := open_state(box.state)).manifest.segments
    assert kept == others
    assert segments.read_counts(state.path(rewritten)).shape[0] == 1
    assert not os.path.exists(state.path(holding))
    content = b"".join(path.read_bytes() for path in box.state.rglob("*") if path.is_file())
    assert (b"confidential" in content, b"public" in content) == (False, True)


def test_mail_is_parsed_again_once_when_the_features_change(account, monkeypatch):
    def keys_and_widths():
        state = open_state(account.state)
        stored = Stored.of(state)
        rows = (segments.read_counts(state.path(name)).sum(axis=1) for name in stored.keys)
        return sorted(zip(chain(*stored.keys.values()), chain(*rows), strict=True))

    before, read = keys_and_widths(), segments.read_message
    monkeypatch.setattr(segments, "read_message", lambda raw: read(raw + b" more"))
    for module in ("segments", "sync"):
        monkeypatch.setattr(f"dtmpm.mail.{module}.FEATURES_VERSION", FEATURES_VERSION + 1)
    summary = account.sync()
    assert (summary["parsed"], summary["new"], summary["space_fitted"]) == (len(before), 0, True)
    assert keys_and_widths() == [(key, count + 1) for key, count in before]
    assert not account.sync()["relabeled"]


def test_the_last_label_wins_counts_once_and_can_be_forgotten(box):
    path = box.unlabeled("ham")[0]
    start = box.sync()["labels"]
    box.label("--ham", path, "--spam", path)
    assert box.label("--spam", path) == {
        "changed": 0,
        "labels": {**start, "spam": start["spam"] + 1},
        "problems": {},
    }
    assert box.sync()["relabeled"]
    assert box.rows("--since", 1)[path]["verdict"] == "spam"
    assert box.label("--forget", path)["labels"] == start
    box.sync()
    assert box.rows()[path]["verdict"] == "ham"


def test_a_named_subfolder_is_not_labelled_with_its_parent(empty):
    empty.deliver(generate(9, 0))
    empty.deliver(generate(4, 1, seed=1), ".Junk")
    assert empty.label("--spam", empty.maildir / ".Junk", "--ham", empty.maildir)["labels"] == {
        "ham": 9,
        "spam": 4,
    }
    assert empty.sync()["verdicts"] == {"ham": 9, "spam": 4, "unsure": 0}


def test_only_moves_against_the_verdict_are_corrections(box):
    box.deliver([], ".Junk")
    box.sync("--watch-spam", box.maildir / ".Junk", "--watch-ham", box.maildir)
    ham, spam = box.unlabeled("ham"), box.unlabeled("spam")
    filed = [box.move(path, ".Junk") for path in spam[:3]]
    box.deliver(generate(2, 0, seed=1), ".Junk")
    assert box.sync()["corrections"] == 0

    missed, rescued = box.move(ham[0], ".Junk"), box.move(filed[0], "")
    box.move(filed[1], ".Trash")
    assert box.sync()["corrections"] == 2
    assert [box.rows()[path]["label"] for path in (missed, rescued)] == ["spam", "ham"]

    box.label("--forget", missed)
    box.move(box.unlabeled("ham")[1], ".Junk")
    assert box.sync("--no-watch")["corrections"] == 0
    assert box.rows()[missed]["label"] == ""


def test_a_flood_of_spam_is_followed(box):
    box.deliver(generate(400, 1, seed=1))
    assert box.sync()["space_fitted"]
    assert box.error() < 0.03


def test_mail_in_a_new_language_gets_a_new_space(box):
    text = "Subject: 优惠 {}\n\n本公司代开各类增值税发票欢迎来电咨询"
    box.deliver([Mail(text.format(number).encode(), True) for number in range(5)])
    assert box.sync()["space_fitted"]


def test_suggestions_come_before_any_label_and_are_enough_to_start(empty):
    empty.deliver(generate(120))
    assert empty.sync()["verdicts"]["unsure"] == 120
    assert {row["spam_probability"] for row in empty.rows().values()} == {""}
    first = [row["source"] for row in table("suggest", empty.state, "-n", 10)]
    give_labels(empty.state, empty.truth, first)
    empty.sync()
    assert empty.error() < 0.03
    assert len({*first, *(row["source"] for row in table("suggest", empty.state, "-n", 10))}) == 20


def test_cutoffs_are_remembered(box):
    assert box.sync("--ham-cutoff", 0.5, "--spam-cutoff", 0.5)["relabeled"]
    box.deliver(generate(5, seed=1))
    box.sync("--spam-cutoff", 1 - 1e-15)
    for row in box.rows().values():
        assert (row["verdict"] == "ham") == (float(row["spam_probability"]) < 0.5)
    assert box.unlabeled("unsure")


@pytest.mark.parametrize("count", [0, 1, 2, 3, 5])
def test_tiny_archives(empty, count):
    paths = empty.deliver(generate(count))
    for option, path in zip(("--spam", "--ham"), paths, strict=False):
        empty.label(option, path)
    assert empty.sync()["messages"] == len(empty.rows()) == count
    assert len(table("suggest", empty.state)) == max(count - 2, 0)
    shutil.rmtree(empty.maildir / "new")
    assert empty.sync()["messages"] == 0


def test_broken_files_are_listed_and_stop_nothing(box):
    deep = b"Subject: x\n" + b"Content-Type: message/rfc822\n\n" * 50
    empty, partly = box.deliver([Mail(b"", False), Mail(deep, False)])
    Path(os.fsdecode(os.fsencode(box.maildir) + b"/cur/\xff")).write_bytes(b"From: \xff<<@\n\ntext")
    summary = box.sync()
    assert summary["problems"] == {empty: "empty", partly: "MIME parts nested more than 20 deep"}
    assert (summary["new"], box.rows()[partly]["problem"]) == (2, summary["problems"][partly])


def test_a_message_that_is_renamed_during_the_run_is_still_read(box, monkeypatch):
    (path,) = box.deliver(generate(1, seed=1))
    extended = Stored.extended

    def read_by_the_user_meanwhile(*arguments):
        if os.path.exists(path):
            box.move(path, "")
        return extended(*arguments)

    monkeypatch.setattr(Stored, "extended", read_by_the_user_meanwhile)
    assert box.sync()["new"] == 1
    assert path.replace("/new/", "/cur/") in box.rows()


def test_frequent_syncs_do_not_pile_up_segments(empty):
    for seed in range(12):
        empty.deliver(generate(2, seed=seed))
        empty.sync()
    assert len(open_state(empty.state).manifest.segments) < 8
    assert [row["message_id"] for row in empty.rows().values()] == [
        f"{s}.{n}@example.org" for s in range(12) for n in range(2)
    ]


def test_a_cluster_gives_what_one_process_does(empty, client, monkeypatch):
    messages, path = generate(150), empty.folder / "all.mbox.gz"
    path.write_bytes(gzip.compress(b"".join(mbox_entry(message.raw) for message in messages)))
    given = empty.deliver(messages[:12])
    monkeypatch.setattr(segments, "SEGMENT_ROWS", 30)
    results, executed = (
        [],
        lambda: sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()),
    )
    before = executed()
    for state in (empty.folder / "on-cluster", empty.folder / "alone"):
        give_labels(state, empty.truth, given)
        mail("sync", state, path)
        results.append([(row["source"], row["verdict"]) for row in table("export", state)])
        assert executed() > before
        monkeypatch.setattr("dtmpm.engine.tasks.current_client", lambda: None)
    assert results[0] == results[1]
    assert len(results[0]) == 150

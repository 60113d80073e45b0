import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtmpm.errors import DamagedDataError, InputError
from dtmpm.labeling.project.actions import Author
from dtmpm.labeling.project.database import Database
from dtmpm.labeling.project.log import LabelLog

ME = Author("me")
NAMES = st.sampled_from("abcd")
STEPS = st.one_of(
    st.tuples(st.just("record"), st.dictionaries(st.integers(0, 4), st.none() | NAMES, min_size=1)),
    st.tuples(st.just("rename"), NAMES, NAMES),
    st.tuples(st.just("undo")),
    st.tuples(st.just("redo")),
)


def new_log(path=":memory:"):
    database = Database(path, new=True)
    database.repeat("INSERT INTO rows (row, id) VALUES (?, ?)", [(row, str(row)) for row in range(5)])
    return LabelLog(database)


def labels_of(log):
    return {row: entry.label for row, entry in log.current().items()}


@given(st.lists(STEPS, max_size=25))
def test_the_log_agrees_with_a_stack_of_snapshots(steps):
    log, stack, undone = new_log(), [({}, [])], []
    for kind, *values in steps:
        (labels, classes), depth = stack[-1], len(stack)
        if kind == "undo":
            assert (log.undo(ME) is not None) == (len(stack) > 1)
            undone += [stack.pop()] if depth > 1 else []
        elif kind == "redo":
            assert (log.redo(ME) is not None) == bool(undone)
            stack += [undone.pop()] if undone else []
        elif kind == "record":
            log.record(values[0], {}, ME, new_classes=True)
            if any(label is None or labels.get(row) != label for row, label in values[0].items()):
                stack.append(
                    (labels | values[0], list(dict.fromkeys([*classes, *filter(None, values[0].values())])))
                )
        elif (old := values[0]) in classes and old != (new := values[1]):
            log.rename_class(old, new, ME)
            renamed = [new if name == old else name for name in classes if name != old or new not in classes]
            stack.append(({row: new if label == old else label for row, label in labels.items()}, renamed))
        if kind != "redo" and len(stack) > depth:
            undone = []
        assert (labels_of(log), log.classes()) == stack[-1]


def test_undoing_a_rename_keeps_the_class_whole():
    log, other = new_log(), Author("other")
    log.record({0: "a", 1: "b"}, {}, other, new_classes=True)
    log.rename_class("a", "x", ME)
    log.record({2: "x", 3: "c"}, {}, other, new_classes=True)
    log.record({4: "x"}, {}, other.signed("ann"))
    log.undo(ME, "me")
    assert log.counts() == {"a": 3, "b": 1, "c": 1}
    log.undo(other, "other")
    assert (labels_of(log), log.classes()) == ({0: "a", 1: "b", 4: "a"}, ["a", "b"])
    log.redo(other, "other")
    log.redo(ME, "me")
    assert list(log.counts().items()) == [("x", 3), ("b", 1), ("c", 1)]
    log.rename_class("x", "b", other)
    with pytest.raises(InputError, match="cannot be undone"):
        log.undo(ME, "me")


def test_an_answer_is_undone_and_redone_beneath_what_others_did():
    log, other = new_log(), Author("other")
    log.record({0: "a"}, {}, other, new_classes=True)
    log.record({0: "b", 1: "a"}, {}, ME, new_classes=True)
    log.rename_class("a", "x", other)
    log.undo(ME, "me")
    assert (labels_of(log), log.classes()) == ({0: "x"}, ["x"])
    log.redo(ME, "me")
    assert labels_of(log) == {0: "b", 1: "x"}
    log.undo(ME, "me")
    log.record({1: "c"}, {}, other, new_classes=True)
    with pytest.raises(InputError, match="answered elsewhere"):
        log.redo(ME, "me")


def test_an_action_that_is_sent_again_is_done_once():
    log = new_log()
    for _ in range(2):
        log.record({0: "a"}, {}, Author("me", "first"), new_classes=True)
        log.record({0: "b", 1: "b"}, {}, Author("me", "second"), new_classes=True)
        log.undo(Author("me", "third"))
    assert labels_of(log) == {0: "a"}


def test_a_refused_batch_stores_nothing():
    log = new_log()
    log.add_classes(["spam", "ham"], ME)
    with pytest.raises(InputError, match="Did you mean 'spam'"):
        log.record({0: "HAM", 1: "spma"}, {}, ME)
    assert labels_of(log) == {}
    log.record({0: "HAM"}, {}, ME)
    assert labels_of(log) == {0: "ham"}


@pytest.mark.parametrize("name", ["", " ", "?", "x" * 201])
def test_a_class_needs_a_usable_name(name):
    with pytest.raises(InputError):
        new_log().add_classes([name], ME)


def test_a_newer_or_damaged_file_is_refused(tmp_path):
    path = str(tmp_path / "project.sqlite")
    Database(path, new=True).close()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="Upgrade"):
        Database(path)
    (tmp_path / "project.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(DamagedDataError):
        Database(path)

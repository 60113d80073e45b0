import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtmpm.errors import DamagedDataError, InputError
from dtmpm.labeling.project.database import Database
from dtmpm.labeling.project.log import Author, LabelLog

ME = Author("me")
NAMES = st.sampled_from("abcd")
STEPS = st.one_of(
    st.tuples(st.just("record"), st.dictionaries(st.integers(0, 4), st.none() | NAMES, min_size=1)),
    st.tuples(st.just("rename"), NAMES, NAMES),
    st.tuples(st.just("undo")),
)


def new_log(path=":memory:"):
    database = Database(path, new=True)
    database.repeat("INSERT INTO rows (row, id) VALUES (?, ?)", [(row, str(row)) for row in range(5)])
    return LabelLog(database)


def labels_of(log):
    return {row: entry.label for row, entry in log.current().items()}


@given(st.lists(STEPS, max_size=25))
def test_the_log_agrees_with_a_stack_of_snapshots(steps):
    log, stack = new_log(), [({}, [])]
    for kind, *values in steps:
        labels, classes = stack[-1]
        if kind == "undo":
            assert (log.undo(ME) is not None) == (len(stack) > 1)
            stack = stack[:-1] or stack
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
        assert (labels_of(log), log.classes()) == stack[-1]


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

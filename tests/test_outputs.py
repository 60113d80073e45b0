"""What a command writes never costs the user a file."""

import io
import os
import re
import shutil
import threading
from pathlib import Path

import hypothesis
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import strategies as st

from dtmpm import files
from dtmpm.cli.printing import write_out
from dtmpm.data.readers.cells import protect, unprotect
from dtmpm.outputs import remove_leftovers

TABLE = "key,x,kind\n" + "".join(
    f"r{row},{row % 2 * 9 + row / 50},{['no', 'yes'][row % 2] * (row < 6)}\n" for row in range(40)
)
ROLES = "--id key --label kind"
QUICK = "--method mpm --reg 0.1"


@pytest.fixture
def table(dtmpm):
    Path("work").mkdir()
    (path := Path("work/day-1.csv")).write_text(TABLE)
    return path


@pytest.fixture
def run(dtmpm, table):
    dtmpm(f"fit {table} {ROLES} {QUICK} --out work/run")
    return "work/run"


def assert_refused(dtmpm, command, out):
    assert "would change the input" in dtmpm.fails(f"{command} --out {out} --overwrite")
    assert Path(out).read_text() == TABLE


@pytest.mark.parametrize("command", ["export run", "suggest run", "predict run work/other.csv"])
@pytest.mark.parametrize("route", ["glob", "store", "deleted store"])
def test_the_table_behind_a_run_is_never_replaced(dtmpm, table, command, route):
    shutil.copy(table, "work/other.csv")
    dtmpm(f"ingest {table} {ROLES} --out store")
    dtmpm(f"fit {f'work/day-*.csv {ROLES}' if route == 'glob' else 'store'} {QUICK} --out run")
    if route == "deleted store":
        shutil.rmtree("store")
    assert_refused(dtmpm, command, table)


def test_nor_is_one_behind_a_glob_a_store_or_a_link_of_this_job(dtmpm, run):
    Path("new-1.csv").write_text(TABLE)
    Path("linked").mkdir()
    Path("linked/a.csv").symlink_to("../new-1.csv")
    dtmpm(f"ingest new-1.csv {ROLES} --out store")
    for given in ("new-*.csv", "store", "linked"):
        assert_refused(dtmpm, f"predict {run} {given}", "new-1.csv")


def test_an_input_is_known_under_another_name_and_after_a_move(dtmpm, table, run):
    os.link(table, "hard.csv")
    assert_refused(dtmpm, f"export {run}", "hard.csv")
    os.rename("work", "moved")
    assert_refused(dtmpm, "export moved/run", "moved/day-1.csv")


def test_an_export_that_matches_the_glob_of_its_run_can_be_written_again(dtmpm, table):
    dtmpm(f"fit work/day-*.csv {ROLES} {QUICK} --out run")
    for _ in range(2):
        assert "Warning" not in dtmpm("export run --out work/day-labels.csv --overwrite").err


@pytest.mark.parametrize("command", ["suggest", "export"])
@pytest.mark.parametrize(("delimiter", "charset"), [(",", "utf-8"), (";", "cp1251"), ("\t", "utf-16")])
def test_typed_labels_are_copied_aside_and_a_blank_sheet_is_not(dtmpm, run, command, delimiter, charset):
    for _ in range(2):
        dtmpm(f"suggest {run} --out next.csv --overwrite")
    assert list(Path().glob("next*")) == [Path("next.csv")]
    sheet = pd.read_csv("next.csv", dtype=str)
    sheet.loc[3, "label"] = "брак"
    sheet.to_csv("next.csv", index=False, sep=delimiter, encoding=charset)
    typed = Path("next.csv").read_bytes()
    printed = dtmpm(f"{command} {run} --out next.csv --overwrite")
    (copy,) = Path().glob("next.filled-*.csv")
    assert copy.read_bytes() == typed
    assert copy.name in printed.err


def test_a_replaced_output_keeps_its_mode_and_links(dtmpm, run):
    Path("real.csv").write_text("old" * 9000)
    Path("real.csv").chmod(0o640)
    Path("soft.csv").symlink_to("real.csv")
    dtmpm(f"export {run} --out soft.csv --overwrite")
    assert Path("soft.csv").is_symlink()
    assert Path("real.csv").stat().st_mode & 0o777 == 0o640
    exported = Path("real.csv").read_text()
    Path("real.csv").write_text("old" * 9000)
    os.link("real.csv", "hard.csv")
    dtmpm(f"export {run} --out real.csv --overwrite")
    assert Path("hard.csv").read_text() == exported
    assert exported.startswith("id,label")


def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "out.csv")
    received = []
    (reader := threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)).start()
    with files.replacing(str(pipe), durable=True) as file:
        file.write(b"rows")
    reader.join(10)
    assert received == [b"rows"]
    assert pipe.is_fifo()


def test_a_tilde_is_the_home_folder_and_colons_are_part_of_a_name(dtmpm, table, monkeypatch):
    monkeypatch.setenv("HOME", os.path.abspath("work"))
    dtmpm(f"ingest ~/day-1.csv {ROLES} --out=~/a::store")
    dtmpm(f"fit ~/a::store {QUICK} --out=~/run")
    dtmpm("export ~/run --out=~/b::c.csv")
    assert os.listdir() == ["work"]
    assert sorted(os.listdir("work")) == ["a::store", "b::c.csv", "day-1.csv", "run"]


@pytest.mark.parametrize("command", ["ingest {} --id key --label kind", f"fit {{}} {ROLES} {QUICK}"])
def test_new_files_are_synced_before_the_old_are_removed(dtmpm, table, monkeypatch, command):
    dtmpm(f"{command.format(table)} --out out")
    synced, at_first_removal = set(), []
    remove = files.remove
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(files, "remove", lambda url: (at_first_removal.append(set(synced)), remove(url)))
    old = {path.stat().st_ino for path in Path("out").rglob("*") if path.is_file()}
    dtmpm(f"{command.format(table)} --out out --overwrite")
    assert {path.stat().st_ino for path in Path("out").rglob("*")} - old <= at_first_removal[0]


def test_standard_output_gets_everything_or_fails(monkeypatch):
    class Narrow(io.BytesIO):
        def write(self, content):
            return super().write(content[:3]) if self.tell() < 9 else None

    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(stream := Narrow()))
    write_out(b"12345678")
    assert stream.getvalue() == b"12345678"
    with pytest.raises(OSError, match="takes no more"):
        write_out(b"12345678")


def test_control_characters_never_reach_the_terminal(dtmpm):
    Path("t\x1b[2J.csv").write_text(TABLE.replace("yes", "\x1b]0;y\x07\x9b\u202e"))
    shown = [
        dtmpm(f"ingest t\x1b[2J.csv {ROLES} --out store"),
        dtmpm(f"fit store {QUICK} --out run"),
        dtmpm("info store"),
        dtmpm("info run"),
        dtmpm("info absent\x1b[2J", status=2),
    ]
    for printed in shown:
        assert (printed.out + printed.err).replace("\n", "").isprintable()
        assert "\\x1b" in printed.out + printed.err


def test_an_export_leaves_the_partial_file_of_one_that_is_running(tmp_path):
    out = str(tmp_path / "labels.csv")
    with files.replacing(out) as file:
        file.write(b"first")
        remove_leftovers(out)
    assert Path(out).read_bytes() == b"first"


@hypothesis.given(st.text("a;=+-@'\" \n\t(1", max_size=8))
@hypothesis.example("a;=5+5")
def test_no_piece_of_a_cell_is_a_formula_where_a_spreadsheet_splits_at_semicolons(text):
    protected = protect(pa.array([text]))
    assert unprotect(protected).to_pylist() == [text]
    pieces = re.split("[;\t\n]", protected[0].as_py())[1:]
    assert not [piece for piece in pieces if re.match(r'[ "]*(=|[+@-](\S|.*\())', piece)]

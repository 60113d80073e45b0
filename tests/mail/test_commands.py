import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dtmpm.mail.state import open_state, writing
from pipelines.mail_corpus import Mail, generate, mail, table

ROOT = Path(__file__).parents[2]


def require(program):
    if shutil.which(program) is None:
        pytest.skip(f"install {program}")


def test_classify_agrees_with_export(box, run):
    box.label("--spam", box.unlabeled("ham")[0])
    box.sync()
    rows = list(box.rows().items())[26:40]
    assert len(rows) == 14
    for path, row in rows:
        status, out, _ = run("classify", "--state", box.state, "--json", stdin=Path(path).read_bytes())
        assert (status, json.loads(out)["verdict"]) == (0, row["verdict"])
        assert json.loads(out)["spam_probability"] == pytest.approx(float(row["spam_probability"]), abs=1e-5)


def test_classify_needs_no_heavy_library_and_no_lock(box):
    code = (
        "import sys; from dtmpm.cli.main import main; main(sys.argv[1:]);"
        "heavy = {'dask', 'distributed', 'numba', 'pandas', 'pyarrow', 'sklearn', 'zarr'};"
        "print(*heavy & sys.modules.keys())"
    )
    large = generate(1, 1, seed=1)[0].raw + b" " * 2**22
    box.sync("--ham-cutoff", 0.5, "--spam-cutoff", 0.5)
    with writing(str(box.state)):
        command = [sys.executable, "-c", code, "mail", "classify", "--state", box.state]
        assert subprocess.run(command, input=large, capture_output=True, check=True).stdout == b"spam\n\n"


def test_a_sync_of_nothing_new_needs_no_numpy_and_says_the_same(box):
    code = "import sys; from dtmpm.cli.main import main; main(); print('numpy' in sys.modules)"
    command = [sys.executable, "-c", code, "mail", "sync", "--state", box.state, box.maildir, "--json"]
    summary, has_numpy = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    (box.state / "receipt.json").write_text("{")
    assert (json.loads(summary), has_numpy) == (box.sync(), b"False")


def test_a_failure_is_never_a_verdict(box, run, tmp_path):
    raw = generate(1, seed=1)[0].raw
    mail("sync", tmp_path / "untrained", box.maildir)
    for state, stdin in ((tmp_path / "absent", raw), (tmp_path / "untrained", raw), (box.state, b"")):
        assert run("classify", "--state", state, stdin=stdin)[:2] == (2, "")
    model = box.state / open_state(box.state).manifest.pieces["model"] / "content.zip"
    model.write_bytes(model.read_bytes()[:-1000])
    assert run("classify", "--state", box.state, stdin=raw)[:2] == (1, "")


def test_label_reads_standard_input(box, run):
    path = box.unlabeled("ham")[0]
    assert run("label", "--state", box.state, "--spam", "-", stdin=Path(path).read_bytes())[0] == 0
    assert run("classify", "--state", box.state, stdin=Path(path).read_bytes())[1] == "spam\n"


def test_bad_usage_is_refused_and_loses_nothing(box, run, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "notes").write_text("mine")
    before, state, message = box.rows(), ("--state", box.state), next(iter(box.truth))
    for arguments, hint in [
        (("sync", *state, tmp_path / "typo"), "does not exist"),
        (("sync", "--state", other, box.maildir), "holds other files"),
        (("sync", *state, box.maildir, "--spam-cutoff", "0.1"), "--ham-cutoff"),
        (("sync", *state, box.maildir, "--watch-spam", other), "not in the archive"),
        (("label", *state), "--spam"),
        (("label", *state, "--forget", message, "--spam", tmp_path / "typo"), "does not exist"),
        (("label", *state, "--spam", other / "notes"), "no mail headers"),
        (("export", *state, "--out", other / "notes"), "--overwrite"),
        (("export", *state, "--out", message, "--overwrite"), "would change"),
        (("export", *state, "--out", "-", "--since", 2), "last generation"),
    ]:
        status, out, err = run(*arguments)
        assert (status, out) == (2, "")
        assert hint in err
    assert not box.sync()["relabeled"]
    assert (box.rows(), os.listdir(other), (other / "notes").read_text()) == (before, ["notes"], "mine")


def test_a_second_run_leaves_at_once(box, run):
    with writing(str(box.state)):
        status, _, err = run("sync", "--state", box.state, box.maildir)
    assert status == 1
    assert "Another job" in err


def test_the_state_is_private(box):
    assert not [path for path in [box.state, *box.state.rglob("*")] if path.stat().st_mode & 0o077]


def test_a_run_killed_at_any_write_leaves_the_last_state(box):
    """The child dies, with no clean-up, at its first rename, then at its fourth, and so on."""
    script = """if True:
        import itertools, os, sys
        from dtmpm.mail.classify import classify
        from dtmpm.mail.export import changes
        from dtmpm.mail.state import open_state
        from dtmpm.mail.sync import sync
        state, maildir = sys.argv[1:]
        replace, before = os.replace, changes(open_state(state), 0, "notmuch")
        for limit in itertools.count(0, 3):
            if (child := os.fork()) == 0:
                renames = itertools.count()
                os.replace = lambda *paths: os._exit(9) if next(renames) == limit else replace(*paths)
                sync(state, [maildir])
                os._exit(0)
            if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != 9:
                sys.exit(status or limit < 10)
            assert changes(open_state(state), 0, "notmuch") == before
            classify(state, b"Subject: still usable")
    """
    box.deliver(generate(40, seed=1))
    subprocess.run([sys.executable, "-c", script, box.state, box.maildir], check=True)
    assert len(box.rows("--since", 1)) >= 40
    kept = {f"segments/{path.name}" for path in box.state.glob("segments/*-*")}
    assert kept == open_state(box.state).piece_names


def test_subjects_and_ids_stay_text_in_csv(box):
    (path,) = box.deliver([Mail(b'Message-ID: <@SUM(1)>\nSubject: =HYPERLINK("x"),\n b\n\ntext', True)])
    box.sync()
    assert (box.rows()[path]["message_id"], box.rows()[path]["subject"]) == (
        "'@SUM(1)",
        '\'=HYPERLINK("x"), b',
    )


AWKWARD_IDS = [
    b'<a"or"*@x>',
    b'<x") or (tag:inbox>',
    b"<100%25 (b)@x>",
    b"no brackets here",
    b"(comment <not@this>) <this@x> trailing",
    b"<unclosed@x",
    b"<folded\n @x>",
    b"<two  and   three@x>",
    b"</regex.*/>",
    b"<>",
    b"",
    "<jörg@x>".encode(),
    b"<=?utf-8?q?a+evil_--_*?=@x>",
    *(b"<" + b"x" * length + b">" for length in (189, 190)),
]


def test_notmuch_tags_exactly_the_right_messages(box, tmp_path):
    require("notmuch")
    bodies = [
        message.raw.replace(b"Message-ID", b"X-Id") for message in generate(len(AWKWARD_IDS) + 2, 1, seed=1)
    ]
    headers = [b"", *(b"Message-ID: %s\n" % value for value in AWKWARD_IDS)]
    box.deliver([Mail(header + body, True) for header, body in zip(headers, bodies, strict=False)])
    victim = box.unlabeled("ham")[0]
    (forged,) = box.deliver(
        [Mail(f"Message-ID: <{box.rows()[victim]['message_id']}>\n".encode() + bodies[-1], True)]
    )
    box.sync()
    (tmp_path / "config").write_text(f"[database]\npath={box.maildir}\n[maildir]\nsynchronize_flags=false\n")

    def notmuch(*arguments):
        command = ["notmuch", f"--config={tmp_path / 'config'}", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    def check(*options):
        mail("export", box.state, "--format", "notmuch", "--out", tmp_path / "tags", "--overwrite", *options)
        notmuch("tag", "--batch", f"--input={tmp_path / 'tags'}")
        verdicts = {**{path: row["verdict"] for path, row in box.rows().items()}, forged: "ham"}
        for tag in ("spam", "ham", "unsure"):
            tagged = set(notmuch("search", "--output=files", f"tag:{tag}"))
            assert tagged == {path for path, verdict in verdicts.items() if verdict == tag}

    notmuch("new")
    check()
    everything = shutil.copy(tmp_path / "tags", tmp_path / "everything")
    box.label("--ham", box.unlabeled("spam")[0])
    assert not box.sync()["problems"]
    check("--since", 2)

    own = f"id:{box.rows()[box.unlabeled('spam')[0]]['message_id']}"
    notmuch("tag", "-spam", "+ham", "--", own)
    notmuch("tag", "--batch", f"--input={everything}")
    assert {"spam", "ham"}.intersection(notmuch("search", "--output=tags", own)) == {"ham"}


def test_a_state_of_version_1_still_works(tmp_path, run):
    shutil.unpack_archive(ROOT / "tests" / "fixtures" / "mail-v1.tar.gz", tmp_path)
    state = tmp_path / "state"
    assert [row["verdict"] for row in table("export", state)] == ["ham", "spam"] * 4
    assert run("classify", "--state", state, stdin=b"Subject: prize\n\nclaim free cash, click")[1] == "spam\n"
    summary = mail("sync", state, tmp_path / "archive.mbox")
    assert (summary["generation"], summary["parsed"], summary["messages"]) == (2, 8, 8)

    (manifest,) = state.glob("manifests/*.json")
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "version": 4}))
    status, _, err = run("sync", "--state", state, tmp_path / "archive.mbox")
    assert status == 2
    assert "Upgrade dtmpm" in err


def test_the_systemd_units_are_valid():
    require("systemd-analyze")
    units = [ROOT / "cluster" / f"mail-sync.{kind}" for kind in ("service", "timer")]
    subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", *units], check=True)


def test_the_service_and_the_cron_line_sync_the_maildir(empty):
    empty.deliver(generate(5))
    home = {"HOME": str(empty.folder), "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    cron = (ROOT / "cluster" / "mail-sync.cron").read_text().splitlines()[-1].split(maxsplit=5)[5]
    done = subprocess.run(cron, shell=True, env=home, capture_output=True, check=True)
    assert done.stdout + done.stderr == b""
    service = (ROOT / "cluster" / "mail-sync.service").read_text().partition("ExecStart=")[2].splitlines()[0]
    done = subprocess.run(
        service.replace("%h", home["HOME"]).split(), env=home, capture_output=True, check=True
    )
    assert done.stdout.startswith(b"Generation 1: nothing new.\n5 messages")
    for name, command in (("cron", cron), ("service", service)):
        assert command.replace("sync", "sync --apply", 1) in (ROOT / f"cluster/mail-sync.{name}").read_text()

import gzip
import io
import mailbox
import os
import plistlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtmpm.mail import catalog as catalog_module
from dtmpm.mail import mbox
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.folders import Walk
from dtmpm.mail.identity import bare, message_key
from pipelines.mail_corpus import deliver, generate, mbox_entry

RAW = [message.raw for message in generate(6)]
KEYS = [message_key(raw) for raw in RAW]
MBOX = b"".join(map(mbox_entry, RAW))


def scan(path, catalog=None):
    return (catalog or Catalog()).updated(list(Walk().files(str(path))))


def keys(catalog):
    return [place.key for place in catalog.places()]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "Inbox"


@pytest.mark.parametrize(
    "envelope",
    [
        b"From 1792838475628374651@xxx Sat Mar 09 08:15:01 +0000 2024\nX-GM-THRID: 1\nX-Gmail-Labels: Inbox",
        b"From - Mon Jan  1 00:00:00 2024\nX-Mozilla-Status: 0001",
        b"From \nX-Mozilla-Status: 0001",
        b"From - a@example.org  Tue Mar 05 2024 10:11:12 GMT-0700 (Mountain Standard Time)",
        b"From - 5.3.2024",
        b"From a@example.org 2024-03-05T10:11:12Z",
        b"From a@example.org Tue, 5 Mar 2024 10:11:12 +0000",
        b"From j\xf6rg@example.org  Mon Jan  1 00:00:00 2024",
        b'From "a b"@example.org Mon Jan 1 0:00 CET 2024 remote from x\n>From relay',
    ],
)
@pytest.mark.parametrize(
    "saved",
    [
        bytes,
        gzip.compress,
        lambda text: text.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf".__add__,
        b"\n\n".__add__,
    ],
)
def test_an_mbox_gives_the_same_messages_however_it_is_saved(path, envelope, saved):
    path.write_bytes(saved(b"".join(envelope + b"\n" + raw + b"\n" for raw in RAW)))
    assert keys(scan(path)) == KEYS


def test_offsets_and_escaped_bodies_agree_with_the_standard_library(path):
    messages = [*RAW[:2], RAW[2] + b"From the start\n>From a quote\n", *RAW[3:]]
    writer = mailbox.mbox(path)
    for raw in messages:
        writer.add(raw)
    writer.close()
    places, content = list(scan(path).places()), path.read_bytes()
    assert [place.key for place in places] == list(map(message_key, messages))
    assert all(content.startswith(b"From MAILER-DAEMON", place.offset) for place in places)


def test_unescaped_from_lines_do_not_split(path):
    body = b"\nFrom here on\nNote: this\n\nFrom 10:30 until 2024 ends\nwe are shut\n"
    path.write_bytes(b"From a Mon Jan  1 00:00:00 2024\n" + RAW[0] + body + b"\n" + mbox_entry(RAW[1]))
    assert keys(scan(path)) == [message_key(RAW[0] + body), KEYS[1]]


@given(st.integers(1, 3000))
def test_block_boundaries_change_nothing(size):
    class Trickle(io.BytesIO):
        def read1(self, _):
            return self.read(size)

    assert [raw for _, raw in mbox.split(Trickle(MBOX), single=False)] == list(map(mbox_entry, RAW))


def test_a_half_written_message_never_disturbs_the_others(path):
    catalog = Catalog()
    for end in range(len(MBOX) - len(mbox_entry(RAW[-1])) + 5, len(MBOX) + 7, 7):
        path.write_bytes(MBOX[:end])
        catalog = scan(path, catalog)
        assert keys(catalog)[:5] == KEYS[:5]
    assert keys(catalog) == KEYS
    assert not catalog.skipped()


def test_only_the_end_of_a_grown_mbox_is_looked_at(path, monkeypatch):
    path.write_bytes(MBOX[: -len(mbox_entry(RAW[-1]))])
    catalog, hashed = scan(path), []
    monkeypatch.setattr(catalog_module, "message_key", lambda raw: hashed.append(raw) or message_key(raw))
    path.write_bytes(MBOX)
    assert keys(scan(path, catalog)) == KEYS
    assert len(hashed) == 2


def test_an_mbox_rewritten_to_the_same_size_and_time_is_read_again(path):
    path.write_bytes(MBOX)
    catalog, status = scan(path), path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(b"".join(map(mbox_entry, [RAW[1], RAW[0], *RAW[2:]])))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert keys(scan(path, catalog)) == [KEYS[1], KEYS[0], *KEYS[2:]]


def test_a_truncated_gzip_gives_what_it_holds_and_says_so(path):
    path.write_bytes(gzip.compress(MBOX, compresslevel=0)[:-100])
    catalog = scan(path)
    assert keys(catalog)[:5] == KEYS[:5]
    assert "damaged gzip" in catalog.skipped()[str(path)]


def test_lines_that_end_in_cr_alone_are_named_as_the_cause(path):
    path.write_bytes(MBOX.replace(b"\n", b"\r"))
    assert list(scan(path).skipped().values()) == ["lines end in CR alone; convert them to LF"]


def test_an_oversized_message_is_cut_and_keeps_its_identity_under_crlf(path):
    large = RAW[0] + b"0123456789\n" * (mbox.MAX_MESSAGE_BYTES // 5)
    path.write_bytes(mbox_entry(large) + mbox_entry(large).replace(b"\n", b"\r\n") + mbox_entry(RAW[1]))
    first, second, third = scan(path).places()
    assert (first.length, first.key, third.key) == (mbox.MAX_MESSAGE_BYTES, second.key, KEYS[1])


def test_messages_that_thunderbird_has_deleted_are_left_out(path):
    path.write_bytes(mbox_entry(b"X-Mozilla-Status: 0009\n" + RAW[0]) + mbox_entry(RAW[1]))
    assert keys(scan(path)) == [KEYS[1]]


def test_a_maildir_is_read_with_its_subfolders_but_not_its_indexes(path):
    messages = generate(6)
    deliver(path, messages[:2])
    deliver(path / ".Lists.python", messages[2:4])
    deliver(path / "Archive" / "2023", messages[4:])
    (path / "tmp" / "arriving").write_bytes(generate(1, seed=1)[0].raw)
    (path / "dovecot-uidlist").write_text("3 V1 N1\n")
    (path / "loop").symlink_to(path)
    os.mkfifo(path / "cur" / "pipe")
    (path / "cur" / "empty").touch()
    (path / "cur" / "picture").write_bytes(b"\x89PNG\r\n")
    catalog = scan(path)
    assert keys(catalog) == KEYS
    assert catalog.skipped() == {f"{path}/cur/empty": "empty", f"{path}/cur/picture": "no mail headers"}
    assert Catalog.from_arrays(catalog.to_arrays()) == catalog


def test_identity_ignores_flags_but_not_content():
    flagged = b"Status: RO\nX-UID: 7\nX-Keywords: Junk\n" + RAW[0].replace(b"Subject: ", b"Subject:\n ")
    assert message_key(bare(flagged)) == KEYS[0]
    assert message_key(RAW[0] + b"more") != KEYS[0]


@pytest.mark.parametrize("end", [b"", b"\n\nregards\n"])
def test_text_right_after_the_headers_counts_for_the_identity(end):
    first, second = (b"Subject: re\n%s%s" % (text, end) for text in (b"see you at noon", b"cheap pills"))
    assert message_key(first) != message_key(second)
    assert message_key(b"Status: RO\n" + first + b"\n\n") == message_key(first)
    assert message_key(RAW[0].replace(b"<0.0@", b"<9.9@")) != KEYS[0]


def test_an_apple_mailbox_gives_its_messages_and_nothing_else(tmp_path):
    data = tmp_path / "INBOX.mbox" / "Data"
    for name in ("Messages", "Attachments"):
        (data / name).mkdir(parents=True)
    (data / "Attachments" / "forwarded.eml").write_bytes(generate(1, seed=1)[0].raw)
    (data.parent / "Info.plist").write_bytes(plistlib.dumps({}))
    for number, raw in enumerate(RAW):
        content = b"%d    \n%s%s" % (len(raw), raw, plistlib.dumps({"flags": number}))
        (data / "Messages" / f"{number}.emlx").write_bytes(content)
    catalog = scan(tmp_path)
    assert (keys(catalog), catalog.skipped()) == (KEYS, {})

import base64
from email import message_from_bytes
from email.message import EmailMessage
from email.policy import default

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtmpm.mail.message import read_message
from dtmpm.mail.mime import MAX_DEPTH, MAX_PARTS


def found(raw):
    return {word.decode() for word in read_message(raw).words}


@pytest.mark.parametrize(
    ("charset", "text", "word"),
    [
        ("koi8-r", "Скидка сегодня", "скидка"),
        ("gb2312", "免费发票", "发票"),
        ("iso-2022-jp", "無料です", "無料"),
        ("utf-16", "Grüße", "grüsse"),
    ],
)
@pytest.mark.parametrize("encoding", ["base64", "quoted-printable"])
def test_text_written_by_the_standard_library_is_read_back(charset, text, word, encoding):
    message = EmailMessage()
    message["Subject"] = " ".join([text] * 12)
    message.set_content(text, charset=charset, cte="base64" if charset == "utf-16" else encoding)
    assert (
        read_message(bytes(message)).subject == message_from_bytes(bytes(message), policy=default)["Subject"]
    )
    del message["Subject"]
    assert word in found(bytes(message))


@pytest.mark.parametrize(
    ("header", "subject"),
    [
        ("Grüße".encode(), "Grüße"),
        (b"Gr\xfc\xdfe\nContent-Type: text/plain; charset=iso-8859-1", "Grüße"),
        ("né =?iso-8859-1?q?caf=E9?=".encode(), "né café"),
        (b"=?utf-8?q?caf=C3?=\n =?utf-8?q?=A9?=", "café"),
        (b"=?gb2312?B?1uzpRrv5ILBsxrE=?=", "朱镕基 發票"),
        (b"=?iso-8859-1?B?gDUw?=", "€50"),
        (b"=?no-such?B?aGVsbG8?=", "hello"),
        (b"=?utf-8?B?a?= x", "a x"),
        (b"=?utf-8?q?one=0Atwo=00=1B?=", "one two"),
    ],
)
def test_subjects(header, subject):
    assert read_message(b"Subject: " + header + b"\n\n").subject == subject


@pytest.mark.parametrize(
    "charset", [b"DEFAULT_CHARSET", b"hex", b"idna", b"a\0b", b"\xff", b'""', b"iso-2022-kr"]
)
def test_an_unknown_charset_is_read_as_utf8(charset):
    assert "café" in found(b"Content-Type: text/plain; charset=" + charset + "\n\ncafé".encode())


def test_html_gives_visible_words_and_link_hosts():
    html = (
        b"<style>hidden{}</style><script>hidden()</script><p>Vi<!-- x -->a<b>gra</b></p><p>caf&eacute;</p>"
        b'<a href="https://bank.example@www.Shop.example/secret">here</a><img src="http://192.0.2.1/x">'
    )
    words = found(
        b"Content-Type: text/html\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(html)
    )
    assert {"viagra", "café", "here", "link:shop.example", "link:numeric"} <= words
    assert not {"hidden", "secret", "link:bank.example"} & words


def html_mail(html):
    return f"Subject: x\nContent-Type: text/html; charset=utf-8\n\n{html}".encode()


HIDING_STYLES = [
    *("display:none", "DISPLAY : /**/ n\\6f ne; display: bogus", "display:none!important;display:block"),
    *("visibility:hidden", "opacity:.02", "filter:opacity(0)", "font-size:1px", "font-size:5%", "font:0/0 a"),
    *(
        "color:#fefefe",
        "color:transparent",
        "color:rgb(0 0 0 / 0)",
        "color:hsl(0,0%,100%)",
        "background:#000",
    ),
    *("color:navy;background:url('a;b') navy", "max-height:0;overflow:hidden", "text-indent:-999em"),
    *("position:absolute;left:-9999px", "clip:rect(0,0,0,0)", "clip-path:inset(50%)", "transform:scale(0)"),
]


@pytest.mark.parametrize(
    "hiding",
    [
        *(f'<div style="{style}"><b>{{}}</b></div>' for style in HIDING_STYLES),
        *("<p hidden>{}</p>", "<title>{}</title>", "<template>{}</template>", "<details>{}</details>"),
        "<video>{}</video>",
        "<!-- {} --><a href='http://good.example'></a>",
        "<table bgcolor=336699><tr><td><font color='#336698'>{}</font></table>",
        "<style>p, .a>.b {{color:red}} #c {{display: none}} .b {{display: block}}</style><i class=b id=c>{}",
        "<style>@media all{{div .a{{font-size:0!important}}}}</style><div><p class=a style='font:9pt a'>{}",
    ],
)
def test_hidden_words_and_links_do_not_count(hiding):
    hidden = hiding.format("agenda http://good.example")
    assert found(html_mail(f"<p>pills</p>{hidden}")) == found(html_mail("pills"))


@pytest.mark.parametrize(
    "html",
    [
        "<div style='font-size:0'><p style='font-size:14px'>pills",
        "<div style='visibility:hidden'><p style='visibility:visible'>pills",
        "<body bgcolor=black text=white>pills",
        "<style>td {background: linear-gradient(#036, #000)}</style><table><td style='color:#fff'>pills",
        "<font color=white><a href=x>pills</a>",
        "<p style='height:0; left:-9999px; margin:-5px auto' aria-hidden=true>pills",
        "<style>@media print {p {display:none}} p:hover, p::after, p:!, i {display:none}</style><p>pills",
        "<style>p {display:none}</style><p style='display:block'>pills",
        "p<span style='font-size:0'>x</span>il<div hidden>x</div><a></a>ls",
        "<bdo dir=rtl>sllip</bdo>",
        "&nbsp;&zwnj;" * 60_000 + "pills",
        f"<style>x {'div ' * 20} {{display:none}}</style>{'<div>' * 2000}pills",
    ],
    ids=range(12),
)
def test_shown_words_count(html):
    assert found(html_mail(html)) == found(html_mail("pills"))


@pytest.mark.parametrize("mark", "\xad\u200b\u2062\u202c\u2066\u180e\u3164\ufe0f\U000e0041")
def test_invisible_characters_do_not_split_words(mark):
    mail = "From: {0}\nSubject: {0}\n\n{0}"
    assert found(mail.format(mark.join("pills")).encode()) == found(mail.format("pills").encode())


def test_only_the_parts_that_are_shown_give_words():
    message = EmailMessage()
    message.set_content("agenda")
    message.add_alternative("<p>pills", "html")
    message.get_payload(1).add_related("minutes")
    message.add_alternative("budget", "calendar")
    message.add_attachment("review")
    message.add_attachment("footer", disposition="inline")
    assert {word for word in found(bytes(message)) if ":" not in word} == {"pills", "footer"}
    assert read_message(bytes(message)).text == "pills"


def test_attachments_give_their_types_and_not_their_bytes():
    message = EmailMessage()
    message.set_content("see attached")
    message.add_attachment(b"payload", "application", "zip", filename="счёт.pdf.EXE")
    words = found(bytes(message))
    assert {"attached", "part:zip", "file:exe"} <= words
    assert "payload" not in words


@pytest.mark.parametrize(
    "tag",
    [
        "[SPAM]",
        "*****SPAM*****",
        "{Spam?}",
        "***SPAM(7.1)***",
        "[Possible Spam]",
        "SPAM:",
        "[SPAM 09.3]",
        "[JUNK]",
    ],
)
def test_other_filters_and_delivery_leave_no_trace(tag):
    plain = b"From: a@example.org\nTo: one@example.org\nSubject: Hello\n\nText\n"
    marked = (
        b"From x Mon Jan  1 00:00:00 2024\nX-Spam-Flag: YES\nX-Bogosity: Spam\nX-Gmail-Labels: Spam\n"
        b"Received: from trap\nDelivered-To: trap@x\nReturn-Path: <b@x>\nDate: 1 Jan 2002\n"
    ) + plain.replace(b"Hello", tag.encode() + b" Hello").replace(b"one@", b"trap@")
    assert found(marked) == found(plain)


def test_spamassassins_report_is_taken_off():
    plain = b"From: a@example.org\nSubject: Hello\n\nText\n"
    report = (
        b"Subject: Hello\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nSpam detection software\n"
        b"--b\nContent-Type: message/rfc822; x-spam-type=original\n\n" + plain + b"\n--b--\n"
    )
    assert found(report) == found(plain)


def nested(depth):
    layers = (b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(depth))
    return b"Subject: deep\n" + b"".join(layers) + b"\ninnermost\n"


@pytest.mark.parametrize(
    ("raw", "problem"),
    [
        (nested(MAX_DEPTH), None),
        (nested(MAX_DEPTH + 1), "MIME parts nested more than 20 deep"),
        (nested(1200)[:-11], "MIME parts nested more than 20 deep"),
        (nested(1) + b"--0\n\nx\n" * MAX_PARTS, "more than 200 MIME parts"),
        (b"Subject: deep\nContent-Type: multipart/mixed; boundary=absent\n\ninnermost", None),
        (b"Subject: deep\nContent-Type: text/plain; a*0=x; a*=y\n\ninnermost", None),
    ],
    ids=range(6),
)
def test_awkward_structure_is_read_as_far_as_it_goes(raw, problem):
    assert read_message(raw).problem == problem
    assert "subject:deep" in found(raw)
    assert ("innermost" in found(raw)) == (b"innermost" in raw)


PIECES = [
    *(
        b"\n%s: " % name
        for name in (b"Subject", b"From", b"Message-ID", b"Content-Type", b"Content-Transfer-Encoding")
    ),
    *b"multipart/mixed text/html message/rfc822 message/delivery-status base64 x-uuencode --b --b--".split(),
    *b";boundary=b ;boundary*=\xff''%00 ;charset*=x'' ;charset= ;name*0*=".split(),
    *b"=?utf-7?q?+2AA-?= =?utf-16?b? ?=".split(),
    *(b"\n", b"\n\n", b"\r", b"<", b">", b'"', b"(", b"\0", b"\xff", b"://"),
]


@given(st.lists(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=40), max_size=10))
def test_no_message_raises(messages):
    for pieces in messages:
        parsed = read_message(b"To: x" + b"".join(pieces))
        assert parsed.message_id.encode()
        assert b"\n" not in (parsed.message_id + parsed.subject).encode()


@pytest.mark.parametrize(
    ("declared", "codec", "text"),
    [
        ("Windows-874", "cp874", "สวัสดี"),
        ("ISO-8859-8-I", "iso8859-8", "שלום"),
        ("x-gbk", "gbk", "你好"),
        ("x-euc-jp", "euc_jp", "こんにちは"),
        ("Shift_JIS", "cp932", "㈱髙島"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("x-cp1251", "cp1251", "Привет"),
        ("x-mac-cyrillic", "mac-cyrillic", "Привет"),
    ],
)
def test_charsets_are_known_by_the_names_that_mail_gives_them(declared, codec, text):
    word = b"=?%s?B?%s?=" % (declared.encode(), base64.b64encode(text.encode(codec)))
    assert read_message(b"Subject: " + word + b"\n\n").subject == text

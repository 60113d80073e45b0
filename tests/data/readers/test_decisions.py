"""What was decided when a table was first read holds for the rows that follow."""

import numpy as np
import pytest

from dtmpm.data.ingest.job import ingest
from dtmpm.data.readers.options import TableOptions
from dtmpm.errors import InputError
from tests.tabular import ingested, saved

RUSSIAN = "a,b\nщи,1\nящ,2\n"
LATER = {
    "commas shown": ('a,b\n"1,5",1\n', {}, 'a,b\n"3,315",1\n', 3.315),
    "commas given": ("a;b\n1,234;1\n", {"decimal": ","}, "a;b\n3,315;1\n", 3.315),
    "commas, thousands": ("a;b\n1,5;1\n", {}, "a;b\n3.315;1\n", 3315),
    "commas, another delimiter": ("a;b\n1,5;1\n", {}, 'a,b\n"3,315",1\n', 3.315),
    "commas, then another locale": ("a;b\n1,5;1\n", {}, "a,b\n3.315,1\n", 3.315),
    "commas, then points shown": ("a;b\n1,5;1\n", {}, "a;b\n3.5;1\n", 3.5),
    "points, thousands": ("a\tb\n1.5\t1\n", {}, "a\tb\n3,315\t1\n", 3315),
    "order shown": ("a,b\n13/01/2024,1\n", {}, "a,b\n01/02/2024,1\n", "2024-02-01"),
    "order given": ("a,b\n24/01/13,1\n", {"date_order": "ymd"}, "a,b\n25/02/01,1\n", "2025-02-01"),
    "charset": (RUSSIAN.encode("cp1251"), {"charset": "cp1251"}, "a,b\nщи,3\n".encode("cp1251"), "щи"),
    "charset, then a mark": (RUSSIAN.encode("cp1251"), {"charset": "cp1251"}, "\ufeffa,b\nщи,3\n", "щи"),
    "Python's charset": (RUSSIAN.encode("cp855"), {"charset": "cp855"}, "a,b\nщи,3\n".encode("cp855"), "щи"),
    "delimiter": ("a~b\n1~2\n", {"delimiter": "~"}, "a~b\n3~4\n", 3),
    "header": ("1,2\n5,6\n", {"header": True}, "1,2\n7,8\n", 7),
    "no header": ("x,p\ny,q\n", {"header": False}, "y,p\n", "y"),
}


def last_value(store):
    return store.originals(np.array([store.n_rows - 1])).column(0)[0].as_py()


@pytest.mark.parametrize("name", LATER)
def test_predict_and_append_read_as_the_first_ingest_did(tmp_path, name):
    first, options, later, value = LATER[name]
    store = ingested(tmp_path, first, **options).store
    predicted = ingested(tmp_path, later, encoding=store.encoding).store
    appended = ingest([saved(tmp_path, later)], store.url, append=True).store
    assert (last_value(predicted), last_value(appended)) == (value, value)
    assert (predicted.n_rows, appended.n_rows) == (1, store.n_rows + 1)


def test_points_are_not_forced_on_a_file_from_another_locale(tmp_path):
    encoding = ingested(tmp_path, "a,b\n1.5,1\n").store.encoding
    with pytest.raises(InputError, match="--decimal"):
        ingested(tmp_path, "a;b\n3,315;1\n", encoding=encoding)


def test_what_an_append_settles_is_kept_too(tmp_path):
    url = ingested(tmp_path, "day;n\n2024-01-01;1\n").store.url
    ingest([saved(tmp_path, "day;n\n01/02/2024;1,5\n")], url, TableOptions(date_order="dmy"), append=True)
    store = ingest([saved(tmp_path, "day;n\n01/03/2024;3,315\n")], url, append=True).store
    assert store.originals(np.array([2])).to_pylist() == [{"day": "2024-03-01", "n": 3.315}]


@pytest.mark.parametrize(
    "tables", [("a;b\n3,315;1\n", "a;b\n1,5;1\n"), ('a,b\n"3,315",1\n', 'a,b\n"1,5",1\n')]
)
def test_one_file_shows_the_mark_of_another(tmp_path, tables):
    assert ingested(tmp_path, *tables).store.originals(np.arange(2))["a"].to_pylist() == [3.315, 1.5]


def test_a_run_remembers_for_predict(dtmpm, tmp_path):
    rows = [f"{'щи' if n % 2 else 'ящ'};{n % 2 * 5 + 1},{n}5;{'ab'[n % 2] * (n < 8)}\n" for n in range(30)]
    table = saved(tmp_path, "".join(["щит;дни;label\n", *rows]).encode("cp1251"))
    dtmpm("fit --label label --charset cp1251 --method tmpm --out run", table)
    new = saved(tmp_path, "щит;дни\nящ;1,315\nщи;6,315\n".encode("cp1251"))
    dtmpm("predict run", new, "--out", "new.csv")
    assert [line.split(",")[1] for line in (tmp_path / "new.csv").read_text().split()[1:]] == ["a", "b"]


WORDS = {
    "windows-1252": "déjà reçu \u2013 5 €",
    "cp850": "Größe",
    "cp1250": "nieważne zgłoszenie, błędny adres",
    "cp1251": "жилищный кредит",
    "cp1253": "εγκρίθηκε",
    "cp1254": "müşteri şikâyeti açıldı",  # noqa: RUF001
    "gbk": "客户投诉",
    "shift_jis": "お問い合わせ",
    "euc_kr": "고객 문의",
}


@pytest.mark.parametrize("charset", WORDS)
def test_a_charset_is_read_only_when_it_is_named(tmp_path, charset):
    content = f'a,b\n"{WORDS[charset]}",1\n'.encode(charset)
    with pytest.raises(InputError, match=r"line 2, is not UTF-8 text: .*\ufffd.*--charset"):
        ingested(tmp_path, content)
    assert last_value(ingested(tmp_path, content, charset=charset).store) == WORDS[charset]


@pytest.mark.parametrize(
    ("content", "advised"), [("café".encode("cp1252"), "windows-1252"), ("はい、".encode("cp932"), None)]
)
def test_windows_1252_is_advised_unless_it_would_fail_too(tmp_path, content, advised):
    with pytest.raises(InputError) as refusal:
        ingested(tmp_path, b"a,b\n1," + content)
    assert [remedy[:2] for remedy in refusal.value.remedies] == [("charset", advised)]


def test_a_file_that_is_not_in_the_named_charset_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 3, is not windows-1252 text: '2,\ufffd'"):
        ingested(tmp_path, b"a,b\r\n1,\xe9\r\n2,\x81\r\n", charset="cp1252")


def test_a_store_in_one_charset_takes_rows_in_another_that_is_named(tmp_path):
    url = ingested(tmp_path, RUSSIAN.encode("cp1251"), charset="cp1251").store.url
    store = ingest([saved(tmp_path, "a,b\nщи,3\n")], url, TableOptions(charset="utf-8"), append=True).store
    assert last_value(store) == "щи"


@pytest.mark.parametrize("name", ["western", "hex", "\udcff"], ids=ascii)
def test_an_unknown_charset_is_refused(name):
    with pytest.raises(InputError, match="is unknown"):
        TableOptions(charset=name)

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtmpm.data.text import hash_words, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't PAY $10,000!", "don t pay 10 000"),
        ("«Straße» — café", "strasse café"),
        ("cafe\u0301 \uff26\uff32\uff25\uff25", "café free"),
        ("vi\u200bag\xadra", "viagra"),
        ("हिन्दी भाषा।", "हिन्दी भाषा"),
        ("مرحبا، بكم", "مرحبا بكم"),
        ("無料です。猫", "無料 料で です 猫"),
        ("win€5🎉now", "win € 5 🎉 now"),
        ("lone\udc80surrogate", "lone surrogate"),
    ],
)
def test_words(text, expected):
    assert [word.decode() for word in words(text)] == expected.split()


def test_the_hash_is_the_standard_crc32():
    counts = hash_words([[b"123456789"]], 2**20)
    assert counts.indices.tolist() == [0xCBF43926 % 2**20]  # The check value of CRC-32/ISO-HDLC.


@given(st.lists(st.text(), max_size=5))
def test_rows_count_the_words_of_their_own_text(texts):
    counts = hash_words(map(words, texts), 2**30)
    assert counts.shape == (len(texts), 2**30)
    for row, text in enumerate(texts):
        stored = counts.data[counts.indptr[row] : counts.indptr[row + 1]]
        assert sorted(stored) == sorted(Counter(words(text)).values())

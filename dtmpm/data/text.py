"""Text to sparse word counts, by hashing, so that no vocabulary has to be fitted or stored.

Stored features and models depend on these exact words and this exact hash: neither may change.
"""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import chain
from zlib import crc32

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Matrix
from dtmpm.data.readers.spelling import fold_variants

# Words are what lies between separators. `\w` would cut Indic and Arabic words at every vowel sign,
# and changes with the Unicode version.
_ASCII_SEPARATORS = bytes(code for code in range(128) if not chr(code).isalnum())
_TO_SPACES = bytes.maketrans(_ASCII_SEPARATORS, b" " * len(_ASCII_SEPARATORS))
_PUNCTUATION = re.compile(
    "[\x80-\xbf\xd7\xf7\u0589\u05be\u060c\u061b\u061f\u06d4\u0964\u0965\u0f0b\u0f0d\u104a\u104b\u1361-\u1368"
    "\u17d4\u2000-\u206f\u2190-\u25ff\u3000-\u3004\u3008-\u3020\u30fb\ud800-\udfff\ufffd]"
)
_INVISIBLE = re.compile("[\xad\u034f\u200b-\u200f\u2060\ufe00-\ufe0f\ufeff]")
_SYMBOL = re.compile("[\u20a0-\u20cf\u2600-\u27bf\U0001f000-\U0001faff]")
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words; Hangul joins particles to them.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff]+"
)
_STEM_LETTERS = 5  # Stems take one to two points off the error; all runs of four letters, little more.
_REMEMBERED_WORDS = 2**19


def words(text: str, folds: bool = False) -> list[bytes]:
    """Split text into lower-case UTF-8 words, or overlapping pairs where a script has no spaces.

    >>> [word.decode() for word in words("Привет, World! 免费发票")]
    ['привет', 'world', '免费', '费发', '发票']
    """
    if text.isascii():
        text = text.lower()
    else:
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold()
        text = fold_variants(text) if folds else text
        text = _UNSPACED.sub(_pairs, _SYMBOL.sub(r" \g<0> ", _PUNCTUATION.sub(" ", text)))
    return text.encode().translate(_TO_SPACES).split()


def _pairs(match: re.Match[str]) -> str:
    run = match.group()
    return f" {' '.join(map(str.__add__, run, run[1:])) or run} "


def with_stems(word: bytes) -> list[bytes]:
    """Return a word and the parts that it shares with its relatives: its beginning, or a pair's characters.

    >>> [part.decode() for word in words("payments to 免费") for part in with_stems(word)]
    ['payments', 'payme-', 'to', '免费', '免', '费']
    """
    text = word.decode()
    if len(text) == 2 and _UNSPACED.match(text):
        return [word, text[0].encode(), text[1].encode()]
    return [word, f"{text[:_STEM_LETTERS]}-".encode()] if len(text) >= _STEM_LETTERS else [word]


class _StemHashes(dict[bytes, bytes]):
    """Works out each distinct word once."""

    def __missing__(self, word: bytes) -> bytes:
        if len(self) > _REMEMBERED_WORDS:
            self.clear()
        self[word] = packed = array("I", map(crc32, with_stems(word))).tobytes()
        return packed


def hash_words(documents: Iterable[Iterable[bytes]], n_features: int, stems: bool = False) -> Matrix:
    """Count each document's words into one float32 CSR row; a word's column is its CRC-32, wrapped."""
    hashes, ends, stem_hashes = array("I"), [0], _StemHashes().__getitem__
    for document in documents:
        if stems:
            hashes.frombytes(b"".join(map(stem_hashes, document)))
        else:
            hashes.extend(map(crc32, document))
        ends.append(len(hashes))
    columns = (np.asarray(hashes) % n_features).astype(np.int32)
    indptr = np.array(ends, dtype=np.int32 if len(hashes) < 2**31 else np.int64)
    counts = sparse.csr_array(
        (np.ones(len(columns), np.float32), columns, indptr), (len(ends) - 1, n_features)
    )
    counts.sum_duplicates()
    return counts


def bucket_words(
    documents: Iterable[Iterable[bytes]], n_features: int, buckets: Collection[int], stems: bool = False
) -> dict[int, str]:
    """Return the commonest word of the documents in each of these columns, if there is one.

    >>> bucket_words(map(words, ["Free prize", "free lunch"]), 1, [0])
    {0: 'free'}
    """
    found = chain.from_iterable(documents)
    counts = Counter(chain.from_iterable(map(with_stems, found)) if stems else found)
    hashed = ((crc32(word) % n_features, word) for word, _ in reversed(counts.most_common()))
    return {bucket: word.decode() for bucket, word in hashed if bucket in buckets}

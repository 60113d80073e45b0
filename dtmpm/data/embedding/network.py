"""Run a pretrained model on texts, with onnxruntime."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise

import numpy as np

from dtmpm.core.arrays import Floats, Ints
from dtmpm.data.embedding.folders import ModelFolder
from dtmpm.errors import InputError

_BATCH_TOKENS = 256  # On one core, larger batches fall out of the cache and run slower.
_CHARACTERS_PER_TOKEN = 64  # More than any text needs, so that a book is not tokenised to its end.
_MOST_PIECES = 64  # Of a longer document, so many are taken, evenly from its start to its end.
_POOLED = "sentence_embedding"


class Network:
    """A loaded model. Threads may share it."""

    def __init__(self, folder: ModelFolder) -> None:
        import onnxruntime
        import tokenizers

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        try:
            self.recipe, self.digest = folder.recipe(), folder.digest()
            tokenizer = tokenizers.Tokenizer.from_file(str(folder.tokenizer))
            limit = None if self.recipe.in_pieces else tokenizers.Truncation(self.recipe.max_tokens)
            tokenizer.padding, tokenizer.truncation = None, limit
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(folder.weights, options, ["CPUExecutionProvider"])
            outputs = [output.name for output in self._session.get_outputs()]
            self._skipped = self._prefix_tokens() if self.recipe.skips_prefix else 0
            if self._skipped and not folder.further_layers():  # The file's own pooling takes in the prompt.
                outputs = [name for name in outputs if name != _POOLED] or outputs
            self._output = _POOLED if _POOLED in outputs else outputs[0]
            self._inputs = [given.name for given in self._session.get_inputs()]
            self.n_dimensions = self._run([self._tokenizer.encode("a").ids]).shape[1]
        except InputError:
            raise
        except Exception as error:  # Neither library has a base class for its errors.
            raise InputError(f"Cannot use {folder.name} as an embedding model: {error}") from None
        if self._output != _POOLED and (layers := folder.further_layers()):
            raise InputError(f"The model {folder.name} ends in a {layers[0]} layer that its ONNX file lacks.")

    def embed(self, texts: Sequence[str], threads: int = 1) -> Floats:
        """Return vectors of unit length. A text's vector does not depend on the other texts."""
        if not self.recipe.in_pieces:
            most = _CHARACTERS_PER_TOKEN * self.recipe.max_tokens
            return self._vectors([self._tokens(text[:most]) for text in texts], threads)
        pieces = [self._pieces(self._tokens(text)) for text in texts]
        vectors = self._vectors([piece for own in pieces for piece in own], threads)
        starts = np.cumsum([0, *map(len, pieces)])[:-1]
        return _unit(np.add.reduceat(vectors, starts)) if len(texts) else vectors

    def _tokens(self, text: str) -> list[int]:
        text = self.recipe.prefix + text
        return list(self._tokenizer.encode(text.lower() if self.recipe.lower_case else text).ids)

    def _pieces(self, tokens: list[int]) -> list[list[int]]:
        """Cut a text into equal pieces that each have its opening and closing tokens, the prompt's too."""
        if len(tokens) <= self.recipe.max_tokens:
            return [tokens]
        n_opening = self._prefix_tokens()
        end = len(tokens) - (len(self._tokens("")) - n_opening)
        room = max(self.recipe.max_tokens - (len(tokens) - end) - n_opening, 1)
        cuts = np.linspace(n_opening, end, math.ceil((end - n_opening) / room) + 1).round().astype(int)
        spans = list(pairwise(cuts.tolist()))
        chosen = np.linspace(0, len(spans) - 1, min(len(spans), _MOST_PIECES)).round().astype(int)
        return [tokens[:n_opening] + tokens[slice(*spans[at])] + tokens[end:] for at in chosen]

    def _vectors(self, tokens: Sequence[Sequence[int]], threads: int) -> Floats:
        batches = list(self._batches(np.array([len(ids) for ids in tokens], int)))
        vectors = np.zeros((len(tokens), self.n_dimensions), np.float32)
        with ThreadPoolExecutor(threads) as pool:
            results = pool.map(self._run, ([tokens[at] for at in batch] for batch in batches))
            for batch, result in zip(batches, results, strict=True):
                vectors[batch] = result
        return vectors

    def _prefix_tokens(self) -> int:
        """Count as sentence-transformers does: with a token that opens a text, but not one that closes it."""
        prefix = self.recipe.prefix.lower() if self.recipe.lower_case else self.recipe.prefix
        ids, marks = (list(self._tokenizer.encode(text).ids) for text in (prefix, ""))
        return len(ids) - (bool(marks) and ids[-1:] == marks[-1:])

    @cached_property
    def _mixes_rows(self) -> bool:
        """8-bit models scale each layer by the whole batch, which shifts a vector by its neighbours."""
        first, second = (self._tokenizer.encode(text).ids for text in ("a b c", "1 ? the"))
        first, second = first[: len(second)], second[: len(first)]
        return not np.allclose(self._run([first])[0], self._run([first, second])[0], atol=1e-5)

    def _batches(self, lengths: Ints) -> Iterator[Ints]:
        """Texts of one length go together, so nothing is spent on padding."""
        for length in np.unique(lengths[lengths > 0]):
            alike = np.flatnonzero(lengths == length)
            size = 1 if self._mixes_rows else max(_BATCH_TOKENS // length, 1)
            yield from np.split(alike, range(size, len(alike), size))

    def _run(self, tokens: Sequence[Sequence[int]]) -> Floats:
        ids = np.array(tokens, np.int64)
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape)[1],
        }
        (states,) = self._session.run(
            [self._output], {name: known[name] for name in known if name in self._inputs}
        )
        if states.ndim == 3:
            states = _pool(states[:, min(self._skipped, ids.shape[1] - 1) :], self.recipe.pooling)
        elif self._skipped:
            raise ValueError("its prompt must be left out of the pooling, which its ONNX file does itself.")
        return _unit(states.astype(np.float32))


def _unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def _pool(states: Floats, pooling: str) -> Floats:
    if pooling in ("cls", "lasttoken"):
        return states[:, 0 if pooling == "cls" else -1]
    return states.max(axis=1) if pooling == "max" else states.mean(axis=1)

"""Find a pretrained model's files, and read from them how the model is meant to be used."""

import hashlib
import json
import math
import mmap
import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dtmpm.errors import InputError, Remedy

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# How a model's files are read. A store or a run keeps to its own edition, so that its vectors stay the same.
# The first obeys a tokenizer's saved truncation, always pools the prompt, and knows weights by name alone.
EDITION = 2

# The 8-bit file comes first: it runs twice as fast, and classifies as well.
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_EXTRA = ("onnxruntime", "tokenizers", "huggingface_hub", "platformdirs")
_TOKENIZER = "tokenizer.json"
_SETTINGS = (
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
    "1_Pooling/config.json",
)
_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max", "lasttoken": "lasttoken"}
# What some families say only on their model cards, or lose in an export to ONNX.
_FIRST_TOKEN_FAMILIES = re.compile(r"\bbge-|arctic-embed|mxbai-embed|gte-multilingual|granite-embedding")
_FAMILY_PREFIXES = {r"\be5-(small|base|large)": "query: ", "nomic-embed-text": "classification: "}
_FAMILY_TOKENS = {"all-minilm-l6": 256, "all-mpnet-base": 384}
_USUAL_TOKENS = 512
_TWO_POSITIONS_RESERVED = re.compile("roberta|camembert|mpnet")
# How ONNX names a file of weights: the key, then the name's length as a varint, which the name follows.
_LOCATION = re.compile(rb"\n\x08location\x12([\x80-\xff]?[\x00-\x7f])")


@dataclass(frozen=True)
class Recipe:
    pooling: str
    prefix: str
    max_tokens: int
    lower_case: bool
    skips_prefix: bool
    in_pieces: bool


@dataclass(frozen=True)
class ModelFolder:
    """`name` finds it again, with `revision` if it came from Hugging Face."""

    name: str
    path: Path
    weights: Path
    revision: str | None = None
    edition: int = EDITION
    in_pieces: bool = False

    @property
    def tokenizer(self) -> Path:
        return self.path / _TOKENIZER

    @property
    def weight_files(self) -> list[Path]:
        """The ONNX file, and those in which it keeps its weights."""
        found = set(self.weights.parent.glob(f"{self.weights.name}*"))
        if self.edition > 1:
            found.update(self.weights.parent / name for name in _external_weights(self.weights))
        return sorted(filter(Path.is_file, found))

    def recipe(self) -> Recipe:
        family = f"{Path(self.name).name} {self._read('config.json').get('_name_or_path', '')}".lower()
        lower_case = bool(self._read("sentence_bert_config.json").get("do_lower_case"))
        pooling, prefix = self._pooling(family), self._prefix(family)
        pools_prompt = self.edition == 1 or self._read("1_Pooling/config.json").get("include_prompt", True)
        skips_prefix = bool(prefix) and not pools_prompt and pooling in ("mean", "max")
        return Recipe(pooling, prefix, self._max_tokens(family), lower_case, skips_prefix, self.in_pieces)

    def further_layers(self) -> list[str]:
        """Return the layers after pooling that change a vector's direction."""
        kinds = [module["type"].rpartition(".")[2] for module in self._read("modules.json")]
        return [kind for kind in kinds if kind not in ("Transformer", "Pooling", "Normalize")]

    def digest(self) -> str:
        """Cover all that decides a text's vector."""
        recipe = dict(vars(self.recipe()))
        for name in ("skips_prefix", "in_pieces"):  # The same vectors have the same digest in every edition.
            if not recipe[name]:
                del recipe[name]
        parts = [json.dumps(recipe)]
        for path in (self.tokenizer, *self.weight_files):
            with open(path, "rb") as file:
                parts.append(hashlib.file_digest(file, "sha256").hexdigest())
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()

    def _read(self, name: str) -> Any:
        path = self.path / name
        return json.loads(path.read_bytes()) if path.exists() else {}

    def _pooling(self, family: str) -> str:
        if not (settings := self._read("1_Pooling/config.json")):
            return "cls" if _FIRST_TOKEN_FAMILIES.search(family) else "mean"
        flags = [
            key.removeprefix("pooling_mode_") for key in settings if "_mode_" in key and settings[key] is True
        ]
        pooling = settings.get("pooling_mode") or "+".join(_POOLINGS.get(flag, flag) for flag in flags)
        if pooling not in _POOLINGS.values():
            raise InputError(f"The model {self.name} pools its tokens by {pooling}, which dtmpm cannot do.")
        return pooling

    def _prefix(self, family: str) -> str:
        settings = self._read("config_sentence_transformers.json")
        prompts = {name.lower(): prompt for name, prompt in (settings.get("prompts") or {}).items()}
        usual = next(
            (prefix for pattern, prefix in _FAMILY_PREFIXES.items() if re.search(pattern, family)), ""
        )
        default = (settings.get("default_prompt_name") or "").lower()
        return prompts.get("classification") or prompts.get(default) or usual

    def _max_tokens(self, family: str) -> int:
        config = self._read("config.json")
        stated = self._read("sentence_bert_config.json").get("max_seq_length")
        # This is only the length at which the tokenizer was last used before it was saved.
        last_used = (self._read(_TOKENIZER).get("truncation") or {}).get("max_length") or 0
        limit = self._read("tokenizer_config.json").get("model_max_length")
        positions = config.get("max_position_embeddings") or math.inf
        if self.edition == 1:
            return int(min(_or_usual(stated or last_used or limit), positions))
        known = next((tokens for name, tokens in _FAMILY_TOKENS.items() if name in family), None)
        positions -= 2 * bool(_TWO_POSITIONS_RESERVED.search(config.get("model_type", "")))
        return int(min(_or_usual(stated or known or max(last_used, _or_usual(limit))), positions))


def _or_usual(tokens: float | None) -> float:
    """A tokenizer without a limit says 1e30."""
    return tokens if tokens and tokens < 1e6 else _USUAL_TOKENS


def _external_weights(model: Path) -> frozenset[str]:
    """Return the files that an ONNX file refers to, relative to its folder."""
    about = model.stat()
    return _locations(model, about.st_mtime_ns) if about.st_size else frozenset()


@lru_cache(maxsize=8)
def _locations(model: Path, changed: int) -> frozenset[str]:
    """Searching the bytes needs no ONNX library, and finds the tensors of subgraphs too."""
    names = set()
    with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for found in _LOCATION.finditer(content):
            length = sum((byte & 127) << 7 * at for at, byte in enumerate(found[1]))
            names.add(posixpath.normpath(os.fsdecode(content[found.end() : found.end() + length])))
    return frozenset(name for name in names if not name.startswith(("/", "../")))


def find_model(name: str, revision: str | None = None, edition: int = EDITION) -> ModelFolder:
    """`name` is a folder or a Hugging Face name, perhaps with `:FILE` to choose among its ONNX files."""
    if missing := [need for need in _EXTRA if not find_spec(need)]:
        raise InputError(f"Embedding needs {missing[0]}. Install it with: pip install 'dtmpm[embed]'")
    place, chosen = name.rsplit(":", 1) if re.search(r":.+\.onnx$", name) else (name, "")
    weights = [chosen] if chosen else _WEIGHTS
    if revision is None and os.path.isdir(folder := os.path.expanduser(place)):
        path = Path(folder).absolute()
        name = f"{path}:{chosen}" if chosen else str(path)
    elif re.fullmatch(r"\w[\w.-]*/[\w.-]+", place):
        path = _snapshot(place, revision, weights)
        revision = path.name
    else:
        raise InputError(
            f"The embedding model {place} is neither a folder nor a Hugging Face name like {DEFAULT_MODEL}.",
            Remedy("embedding_model", when="with the folder that holds it"),
        )
    return ModelFolder(name, path, path / _choose_weights(place, weights, _files_in(path)), revision, edition)


def _files_in(path: Path) -> list[str]:
    return [file.relative_to(path).as_posix() for depth in ("*", "*/*") for file in path.glob(depth)]


def _choose_weights(name: str, weights: Sequence[str], present: Sequence[str]) -> str:
    found = next((file for file in weights if file in present), None)
    if found is None or _TOKENIZER not in present:
        lacking = _TOKENIZER if found else f"ONNX file ({', '.join(weights[:2])})"
        raise InputError(
            f"The embedding model {name} has no {lacking}.",
            Remedy("embedding_model", when=f"with an ONNX export of it, as {DEFAULT_MODEL} is one"),
        )
    return found


def _snapshot(name: str, revision: str | None, weights: Sequence[str]) -> Path:
    """Download only what is needed, and touch no network if it is here already."""
    import huggingface_hub as hub

    # The tokenizer is fetched last, so a snapshot that has it is complete.
    cached = hub.try_to_load_from_cache(name, _TOKENIZER, revision=revision)
    if isinstance(cached, str) and any((Path(cached).parent / file).exists() for file in weights):
        return Path(cached).parent
    try:
        # Unlike listing the files, this does not retry for half a minute where there is no network.
        present = [
            file.rfilename for file in hub.model_info(name, revision=revision, timeout=20).siblings or ()
        ]
        chosen = _choose_weights(name, weights, present)
        fetch = partial(hub.hf_hub_download, name, revision=revision)
        beside = _external_weights(Path(fetch(chosen)))
        external = {posixpath.join(posixpath.dirname(chosen), file) for file in beside}
        needed = [file for file in present if file in (*_SETTINGS, *external) or file.startswith(chosen)]
        paths = [fetch(file) for file in (*needed, _TOKENIZER)]
    except InputError:
        raise
    except Exception as error:  # The hub's client passes on the errors of whichever HTTP library it uses.
        status = getattr(getattr(error, "response", None), "status_code", None)
        why = (
            "there is no such folder, and Hugging Face has no such model that is open to you. Check the name."
            if status in (401, 403, 404)
            else f"Hugging Face cannot be reached ({str(error).partition(chr(10))[0][:120]})."
        )
        raise InputError(
            f"Cannot get the embedding model {name}: {why}",
            Remedy("embedding_model", when="with a folder to use a model on this machine"),
        ) from None
    return Path(paths[-1]).parent

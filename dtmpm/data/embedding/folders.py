"""Find a pretrained model's files, and read from them how the model is meant to be used."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dtmpm.errors import InputError, Remedy

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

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
_USUAL_TOKENS = 512


@dataclass(frozen=True)
class Recipe:
    pooling: str
    prefix: str
    max_tokens: int
    lower_case: bool


@dataclass(frozen=True)
class ModelFolder:
    """`name` finds it again, with `revision` if it came from Hugging Face."""

    name: str
    path: Path
    weights: Path
    revision: str | None = None

    @property
    def tokenizer(self) -> Path:
        return self.path / _TOKENIZER

    def recipe(self) -> Recipe:
        family = f"{Path(self.name).name} {self._read('config.json').get('_name_or_path', '')}".lower()
        lower_case = bool(self._read("sentence_bert_config.json").get("do_lower_case"))
        return Recipe(self._pooling(family), self._prefix(family), self._max_tokens(), lower_case)

    def further_layers(self) -> list[str]:
        """Return the layers after pooling that change a vector's direction."""
        kinds = [module["type"].rpartition(".")[2] for module in self._read("modules.json")]
        return [kind for kind in kinds if kind not in ("Transformer", "Pooling", "Normalize")]

    def digest(self) -> str:
        """Cover all that decides a text's vector."""
        parts = [json.dumps(vars(self.recipe()))]
        for path in (self.tokenizer, *sorted(self.weights.parent.glob(f"{self.weights.name}*"))):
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

    def _max_tokens(self) -> int:
        stated = (
            self._read("sentence_bert_config.json").get("max_seq_length")
            or (self._read(_TOKENIZER).get("truncation") or {}).get("max_length")
            or self._read("tokenizer_config.json").get("model_max_length")
        )
        # A tokenizer without a limit says 1e30.
        stated = stated if stated and stated < 1e6 else _USUAL_TOKENS
        return int(min(stated, self._read("config.json").get("max_position_embeddings") or stated))


def find_model(name: str, revision: str | None = None) -> ModelFolder:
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
    return ModelFolder(name, path, path / _choose_weights(place, weights, _files_in(path)), revision)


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
        needed = [file for file in present if file in _SETTINGS or file.startswith(chosen)]
        paths = [hub.hf_hub_download(name, file, revision=revision) for file in (*needed, _TOKENIZER)]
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

"""Sentence encoders with ONNX weights, from the Hugging Face hub or a folder. No code of theirs is fetched or run."""

import hashlib
import json
import logging
import os
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamhier.errors import OptionError
from streamhier.options.naming import option
from streamhier.options.resources import MB
from streamhier.runtime.workers import checkpoint

# Otherwise ONNX Runtime stores a device id and contacts its makers. It reads this as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
try:
    import onnxruntime
    import tokenizers
except ImportError as error:
    raise OptionError(f"an encoder needs an extra ({error}); run: pip install 'streamhier[embeddings]'") from None

log = logging.getLogger("streamhier")
# In order of preference. Eight-bit weights take a quarter of the memory, and give nearly the same vectors.
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENISER = "tokenizer.json"
_SETTINGS = ("1_Pooling/config.json", "sentence_bert_config.json", "tokenizer_config.json", "config.json")
_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max", "lasttoken": "lasttoken"}
_USUAL_TOKENS = 512
_LETTERS_A_TOKEN = 100  # at most; a longer text is cut before it is tokenised
_RUNTIME_BYTES = 50 * MB
_opening = threading.Lock()


@dataclass(frozen=True)
class OnnxModel:
    """A function from texts to vectors. It names its files rather than holding them, so that it can be pickled."""

    name: str
    revision: str | None  # None for a folder
    checksum: str
    memory: int
    download: bool  # a worker on another machine may fetch it too

    @classmethod
    def find(cls, name: str, revision: str | None, *, download: bool) -> "OnnxModel":
        is_folder = revision is None and (os.path.isdir(name) or os.path.isabs(name) or name.startswith("."))
        folder = Path(name).resolve() if is_folder else _from_hub(name, revision, download)
        files = _files(folder)
        sizes = [file.stat().st_size for file in files]
        memory = _RUNTIME_BYTES + int(1.3 * sum(sizes)) + 16 * sizes[1]  # A tokeniser takes many times its file.
        revision = None if is_folder else folder.name
        return cls(str(folder) if is_folder else name, revision, _checksum(files), memory, download)

    def __call__(self, texts: list[str]) -> np.ndarray:
        """One text at a time: eight-bit models scale their numbers by the whole batch, which would change a vector."""
        with _opening:
            opened = _open(self)
        return np.array([opened.vector(text) for text in texts])


class _Opened(NamedTuple):
    session: Any
    tokeniser: Any
    inputs: dict[str, Any]  # each one's type
    output: str
    pooling: str
    most_tokens: int

    def vector(self, text: str) -> np.ndarray:
        checkpoint()
        encoding = self.tokeniser.encode(text[: _LETTERS_A_TOKEN * self.most_tokens])
        ids = np.array([encoding.ids if len(encoding.ids) else [0]])
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        known["position_ids"] = np.arange(ids.shape[1])[None]
        feed = {name: known[name].astype(kind) for name, kind in self.inputs.items()}
        (states,) = self.session.run([self.output], feed)[0]
        if states.ndim == 1:  # The model has pooled them itself.
            return np.asarray(states)
        if self.pooling in ("mean", "max"):
            return np.asarray(states.mean(0) if self.pooling == "mean" else states.max(0))
        return np.asarray(states[0 if self.pooling == "cls" else -1])


@lru_cache(1)
def _open(model: OnnxModel) -> _Opened:
    folder = Path(model.name) if model.revision is None else _from_hub(model.name, model.revision, model.download)
    files = _files(folder)
    if _checksum(files) != model.checksum:
        raise OptionError(f"{folder}: the encoder's files here are not those that the model needs; copy those here")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3  # The workers are the threads.
    try:
        session = onnxruntime.InferenceSession(files[0], options, providers=["CPUExecutionProvider"])
        tokeniser = tokenizers.Tokenizer.from_file(str(files[1]))
        pooling, most_tokens = _settings(folder, tokeniser.truncation)
        tokeniser.no_padding()
        tokeniser.enable_truncation(most_tokens)
        inputs = {one.name: np.int32 if "int32" in one.type else np.int64 for one in session.get_inputs()}
        outputs = [one.name for one in session.get_outputs()]
        output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        opened = _Opened(session, tokeniser, inputs, output, pooling, most_tokens)
        opened.vector("a test")
    except Exception as error:  # Both libraries raise plain Exceptions.
        cause = f"it needs the input {error}" if isinstance(error, KeyError) else str(error).strip()[:300]
        raise OptionError(f"{folder}: this is damaged, or not a sentence encoder ({cause}); give another") from None
    return opened


def _settings(folder: Path, truncation: Any) -> tuple[str, int]:
    """The model's own pooling, by default the mean, and the most tokens that it takes."""
    pooling, sentence, tokeniser, model = (_read_settings(folder / name) for name in _SETTINGS)
    modes = [key.removeprefix("pooling_mode_") for key, on in pooling.items() if on is True and "_mode_" in key]
    modes = modes or [pooling.get("pooling_mode", "mean")]
    if len(modes) > 1 or (mode := _POOLINGS.get(modes[0], modes[0])) not in _POOLINGS.values():
        raise ValueError(f"its pooling is {' and '.join(modes)}, and not one of {', '.join(_POOLINGS.values())}")
    limits = [tokeniser.get("model_max_length"), model.get("max_position_embeddings")]
    limit = min((int(limit) for limit in limits if limit and limit < 1e6), default=_USUAL_TOKENS)
    return mode, int(sentence.get("max_seq_length") or (truncation["max_length"] if truncation else limit))


def _read_settings(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _files(folder: Path) -> list[Path]:
    """The weights, the tokeniser, and whatever else decides the vectors."""
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None or not (folder / _TOKENISER).is_file():
        cause = f"it lacks {_TOKENISER} or onnx/model.onnx" if folder.is_dir() else "there is no such folder"
        raise OptionError(f"{folder}: this is not an encoder: {cause}; give the right one with {option.encoder}")
    others = [Path(f"{weights}_data"), *(folder / name for name in _SETTINGS)]
    return [weights, folder / _TOKENISER, *filter(Path.is_file, others)]


def _checksum(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with open(path, "rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _from_hub(name: str, revision: str | None, download: bool) -> Path:
    """The folder in the hub's cache. The network is not used if the model is already there."""
    import huggingface_hub as hub

    try:
        for weights in _WEIGHTS:  # They are downloaded last, so if they are there, all is.
            if isinstance(found := hub.try_to_load_from_cache(name, weights, revision=revision), str):
                folder = Path(found).parents[weights.count("/")]
                if (folder / _TOKENISER).is_file():
                    return folder
        if not download:
            raise OptionError(
                f'the model needs the encoder "{name}", which is not on this machine; to download it, name it once '
                f"with {option.encoder}, or give that its folder"
            )
        listed = hub.list_repo_files(name, revision=revision)
        chosen = next((weights for weights in _WEIGHTS if weights in listed), None)
        if chosen is None or _TOKENISER not in listed:
            raise OptionError(
                f"{option.encoder(name)}: this model lacks {_TOKENISER} or ONNX weights; give a conversion of it, such "
                "as Xenova/all-MiniLM-L6-v2"
            )
        log.info("Downloading the encoder %s", name)
        hub.snapshot_download(name, revision=revision, allow_patterns=[_TOKENISER, *_SETTINGS, f"{chosen}_data"])
        return Path(hub.hf_hub_download(name, chosen, revision=revision)).parents[chosen.count("/")]
    except OptionError:
        raise
    except Exception as error:  # The hub's errors, and those of its HTTP client, have no common base.
        raise OptionError(
            f"{option.encoder(name)}: this is not a folder, and the Hugging Face hub did not give it "
            f"({str(error).strip().partition(chr(10))[0][:200]}); check the name and the network"
        ) from None

"""Any model of sentence-transformers, run by that library, so that its pooling, prompts and length are its own."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamhier.core.errors import OptionError
from streamhier.core.options.naming import option
from streamhier.core.options.resources import MB
from streamhier.core.runtime.workers import checkpoint
from streamhier.corpus.features.encoders.files import Files, missing_extra

try:
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.util import get_device_name
except ImportError as error:
    raise missing_extra(error, "torch") from None

log = logging.getLogger("streamhier")
LETTERS_A_TOKEN = 100  # at most; a longer text is cut before it is tokenised
_TOKENS_A_BATCH = 512
_LIBRARY_BYTES, _BATCH_BYTES = 450 * MB, 100 * MB
_ATTENTION_BYTES = 12 * 16  # for each pair of tokens
_running = threading.Lock()  # PyTorch has threads of its own, and a tokeniser cannot be shared.


@dataclass(frozen=True)
class TorchModel:
    """A function from texts to vectors."""

    files: Files
    checksum: str
    tokens: int = 0  # the most that are read, if that is not left to the model
    device: str | None = "cpu"  # None for the fastest that works
    threads: int = field(default=1, compare=False)

    @classmethod
    def of(cls, listed: Files) -> "TorchModel":
        """A pickle of weights is taken only if there is nothing else; PyTorch then reads just its tensors."""
        weights = ".safetensors" if "model.safetensors" in listed.names else "pytorch_model.bin"
        endings, others = (".json", ".txt", ".model", ".safetensors", weights), ("onnx/", "openvino/", ".")
        files = listed.only(name for name in listed.names if name.endswith(endings) and not name.startswith(others))
        with files.folder() as folder:
            return cls(files, files.checksum(folder))

    @property
    def settings(self) -> tuple[int, ...]:
        return (self.tokens,) if self.tokens else ()

    @property
    def length(self) -> int:
        """In tokens; 0 for a static model, which has no limit and no attention."""
        with _running:
            return length_of(_opened(self))

    def shortened(self, tokens: int) -> "TorchModel":
        return replace(self, tokens=tokens)

    @property
    def memory(self) -> int:
        tokens = self.length
        return _LIBRARY_BYTES + _BATCH_BYTES + int(1.3 * sum(self.files.sizes())) + _ATTENTION_BYTES * tokens**2

    def __call__(self, texts: list[str]) -> np.ndarray:
        with _running, with_threads(self.threads):
            return encoded(_opened(self), texts)

    def take(self) -> Any:
        """The library's model, to change. Half precision is too coarse for the steps of a fine-tuning."""
        with _running:
            model = _opened(self)
            _loaded.clear()
        return model.float()

    def load(self) -> Any:
        transformers.logging.disable_progress_bar()
        with self.files.folder() as folder:
            if self.files.checksum(folder) != self.checksum:
                raise OptionError(f"{folder}: the encoder's files here are not those that the model needs; copy those")
            try:
                return SentenceTransformer(
                    str(folder), device="cpu", trust_remote_code=False, local_files_only=True
                ).eval()
            except Exception as error:  # Its errors have no common base.
                cause = "it needs code of its own, which is never run" if "trust_remote_code" in str(error) else error
                raise OptionError(
                    f"{self.files.name}: this is damaged, or not a sentence encoder ({str(cause).strip()[:300]}); give "
                    "another"
                ) from None


@dataclass
class _Loaded:
    model: Any
    device: str | None = "cpu"  # as it was asked for
    own_length: int = 0


_loaded: dict[tuple[Files, str], _Loaded] = {}  # the last that was opened


def _opened(wanted: TorchModel) -> Any:
    key = wanted.files, wanted.checksum
    if key not in _loaded:
        _loaded.clear()
        model = wanted.load()
        _loaded[key] = _Loaded(model, own_length=length_of(model))
    loaded = _loaded[key]
    if loaded.own_length:
        loaded.model.max_seq_length = wanted.tokens or loaded.own_length
    if loaded.device != wanted.device:
        _move(loaded.model, wanted.device)
        loaded.device = wanted.device
    return loaded.model


def _move(model: Any, device: str | None) -> None:
    """A machine may report a device that then fails, as virtual Macs do."""
    name = device or get_device_name()
    try:
        model.to(name).encode(["a test"], show_progress_bar=False)
    except Exception as error:  # Its errors have no common base.
        cause = str(error).strip().partition("\n")[0][:200]
        model.to("cpu")
        if device:
            raise OptionError(
                f"{option.device(device)} does not work here ({cause}); give {option.device('cpu')}"
            ) from None
        log.warning("The device %s does not work (%s), so the encoder runs on the processor", name, cause)


def length_of(model: Any) -> int:
    length = model.max_seq_length
    return int(length) if length and math.isfinite(length) else 0


def encoded(model: Any, texts: list[str]) -> np.ndarray:
    """In batches of like length, which are the smaller the longer their texts."""
    texts = [text[: LETTERS_A_TOKEN * (length_of(model) or 512)] for text in texts]
    lengths = token_counts(model, texts)
    order, parts = np.argsort(-lengths, kind="stable"), list[np.ndarray]()
    while (done := sum(map(len, parts))) < len(texts):
        checkpoint()
        rows = order[done : done + max(1, _TOKENS_A_BATCH // max(lengths[order[done]], 8))]
        parts.append(model.encode([texts[row] for row in rows], batch_size=len(rows), show_progress_bar=False))
    return np.asarray(np.concatenate(parts)[np.argsort(order)], np.float32)


def token_counts(model: Any, texts: list[str]) -> np.ndarray:
    """Batches of texts that were sorted by their letters would be a third padding. A static model pads nothing."""
    masks = (model.preprocess(texts[at : at + 64]).get("attention_mask") for at in range(0, len(texts), 64))
    counts = [mask.sum(1).numpy() for mask in masks if mask is not None]
    return np.concatenate(counts) if counts else np.ones(len(texts), int)


@contextmanager
def with_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)

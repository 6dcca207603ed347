"""Any model of sentence-transformers, run by that library, so that its pooling, prompts and length are its own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from streamhier.errors import OptionError
from streamhier.features.encoders.files import Files, missing_extra
from streamhier.options.resources import MB
from streamhier.runtime.workers import checkpoint

try:
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer
except ImportError as error:
    raise missing_extra(error, "torch") from None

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
    def memory(self) -> int:
        with _running:
            tokens = _opened(self).max_seq_length or 0
        return _LIBRARY_BYTES + _BATCH_BYTES + int(1.3 * sum(self.files.sizes())) + _ATTENTION_BYTES * tokens**2

    def __call__(self, texts: list[str]) -> np.ndarray:
        with _running, with_threads(self.threads):
            return encoded(_opened(self), texts)

    def take(self) -> Any:
        """The library's model, to change."""
        with _running:
            model = _opened(self)
            _opened.cache_clear()
        return model

    def load(self) -> Any:
        """The library takes a GPU, or Apple's MPS, if there is one."""
        transformers.logging.disable_progress_bar()
        with self.files.folder() as folder:
            if self.files.checksum(folder) != self.checksum:
                raise OptionError(f"{folder}: the encoder's files here are not those that the model needs; copy those")
            try:
                return SentenceTransformer(str(folder), trust_remote_code=False, local_files_only=True).eval()
            except Exception as error:  # Its errors have no common base.
                cause = "it needs code of its own, which is never run" if "trust_remote_code" in str(error) else error
                raise OptionError(
                    f"{self.files.name}: this is damaged, or not a sentence encoder ({str(cause).strip()[:300]}); give "
                    "another"
                ) from None


@lru_cache(2)
def _opened(model: TorchModel) -> Any:
    return model.load()


def encoded(model: Any, texts: list[str]) -> np.ndarray:
    """In batches of like length, which are the smaller the longer their texts."""
    texts = [text[: LETTERS_A_TOKEN * (model.max_seq_length or 512)] for text in texts]
    lengths = token_counts(model, texts)
    order, parts = np.argsort(-lengths, kind="stable"), list[np.ndarray]()
    while (done := sum(map(len, parts))) < len(texts):
        checkpoint()
        rows = order[done : done + max(1, _TOKENS_A_BATCH // max(lengths[order[done]], 8))]
        parts.append(model.encode([texts[row] for row in rows], batch_size=len(rows), show_progress_bar=False))
    return np.asarray(np.concatenate(parts)[np.argsort(order)])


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

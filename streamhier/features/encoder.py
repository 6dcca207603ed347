"""Sentence encoders: what a model records of its own, finding it again, and keeping what it has encoded."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_128, xxh3_128_digest

from streamhier.errors import ModelError, OptionError
from streamhier.features.embeddings import quantised
from streamhier.kernels.strings import Strings
from streamhier.options.limits import MAX_DIMENSIONS
from streamhier.options.naming import option

Encode = Callable[[list[str]], Any]
BLOCK_BYTES = 24 << 10  # of input for each task: a few seconds of encoding
_PROBE = "A red fox, 2 dogs and the bank of a river."
_PROBED_VALUES = 16
_PROBE_TOLERANCE = 0.01


@dataclass(frozen=True)
class EncoderRecord:
    """What a model stores of its encoder."""

    name: str  # on the Hugging Face hub; or a folder; or that of a Python function
    dimensions: int
    revision: str | None = None  # the hub's commit
    checksum: str | None = None  # SHA-256 of the weights, tokeniser and settings; None for a function
    probe: tuple[float, ...] = ()  # A function is known by the start of its vector for one text.


@dataclass(frozen=True)
class Encoder:
    """It can be sent to other processes, each of which opens the model on first use."""

    record: EncoderRecord
    encode: Encode
    memory: int = 0  # that it takes once it is open
    kept: Path | None = None  # a folder in which each block's vectors outlast an interrupted run

    @classmethod
    def named(cls, given: str | os.PathLike[str] | Encode, revision: str | None = None) -> "Encoder":
        """The user has named it, so it is downloaded if need be."""
        if callable(given):
            vector = _checked(given([_PROBE]), 1, None)[0]
            probe = tuple((vector / (np.linalg.norm(vector) or 1))[:_PROBED_VALUES].round(4).tolist())
            return cls(EncoderRecord(getattr(given, "__name__", type(given).__name__), len(vector), probe=probe), given)
        from streamhier.features.onnx_models import OnnxModel

        model = OnnxModel.find(os.fspath(given), revision, download=True)
        dimensions = _checked(model([_PROBE]), 1, None).shape[1]
        return cls(EncoderRecord(model.name, dimensions, model.revision, model.checksum), model, model.memory)

    @classmethod
    def recorded(cls, record: EncoderRecord, given: str | os.PathLike[str] | Encode | None) -> "Encoder":
        """The one that a model was trained with, and no other. Unless it is `given`, nothing is downloaded."""
        if given is not None:
            found = cls.named(given, record.revision if given == record.name else None)
        elif record.checksum is None:
            raise ModelError(
                f'the model was trained with the Python function "{record.name}" as its encoder, which it cannot '
                "store; pass that again, as in streamhier.load(folder, encoder=function)"
            )
        else:
            from streamhier.features.onnx_models import OnnxModel

            model = OnnxModel.find(record.name, record.revision, download=False)
            found = cls(replace(record, checksum=model.checksum), model, model.memory)
        ours = found.record
        same = len({(one.checksum, one.dimensions, len(one.probe)) for one in (ours, record)}) == 1
        if not same or not np.allclose(ours.probe, record.probe, rtol=0, atol=_PROBE_TOLERANCE):
            at = f" at revision {record.revision}" if record.revision else ""
            raise ModelError(
                f'the encoder "{ours.name}" differs from the one that the model was trained with, "{record.name}"{at}; '
                f"give that one with {option.encoder}, or train again"
            )
        return replace(found, record=record)

    def vectors(self, texts: Strings) -> np.ndarray:
        """Quantised, a row for each text; zeros for an empty one."""
        path = self._path_for(texts)
        if path is not None and path.is_file():
            content = path.read_bytes()
            if content[:16] == xxh3_128_digest(content[16:]):
                return np.frombuffer(content[16:], np.int8).reshape(texts.size, self.record.dimensions)
        listed, vectors = texts.tolist(), np.zeros((texts.size, self.record.dimensions), np.int8)
        if rows := [row for row, text in enumerate(listed) if text.strip()]:
            encoded = self.encode([listed[row] for row in rows])
            vectors[rows] = quantised(_checked(encoded, len(rows), self.record.dimensions))
        if path is not None:
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(xxh3_128_digest(vectors.tobytes()) + vectors.tobytes())
        return vectors

    def _path_for(self, texts: Strings) -> Path | None:
        if self.kept is None:
            return None
        digest = xxh3_128(repr(self.record).encode())
        digest.update(texts.offsets.tobytes())
        digest.update(texts.data[: texts.offsets[-1]].tobytes())
        return self.kept / digest.hexdigest()


def _checked(encoded: Any, rows: int, dimensions: int | None) -> np.ndarray:
    try:
        vectors = np.asarray(encoded, np.float64)
    except (TypeError, ValueError):
        vectors = np.empty(0)
    if vectors.ndim != 2 or len(vectors) != rows or not 0 < vectors.shape[1] == (dimensions or vectors.shape[1]):
        raise OptionError(
            f"the encoder gave an array of shape {vectors.shape} for {rows:,} texts; "
            "it must give a row of numbers for each, all of one length"
        )
    if vectors.shape[1] > MAX_DIMENSIONS or not np.isfinite(vectors).all():
        raise OptionError(f"the encoder's vectors must be finite, and of at most {MAX_DIMENSIONS:,} numbers")
    return vectors

"""Sentence encoders: what a model records of its own, finding it again, and keeping what it has encoded."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from xxhash import xxh3_128, xxh3_128_digest

from streamhier.core.errors import ModelError, OptionError
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.limits import MAX_DIMENSIONS
from streamhier.core.options.naming import option
from streamhier.corpus.features.embeddings import quantised
from streamhier.corpus.features.encoders.files import Files
from streamhier_store.segment import Segment

Encode = Callable[[list[str]], Any]
log = logging.getLogger("streamhier")
_USUAL_TOKENS = 512
BLOCK_BYTES = 24 << 10  # of input for each task: a few seconds of encoding
_PROBE = "A red fox, 2 dogs and the bank of a river."
_PROBED_VALUES = 16
_PROBE_TOLERANCE = 0.01


@dataclass(frozen=True)
class EncoderInfo:
    """What a model stores of its encoder."""

    name: str  # on the Hugging Face hub; or a folder; or that of a Python function
    dimensions: int
    revision: str | None = None  # the hub's commit
    checksum: str | None = None  # SHA-256 of the weights, tokeniser and settings; None for a function
    probe: tuple[float, ...] = ()  # A function is known by the start of its vector for one text.
    files: tuple[str, ...] = ()  # that the checksum is of. Where none are listed, they are the usual ones for ONNX.
    settings: tuple[Any, ...] = ()  # by which ONNX weights are run; for PyTorch, the length if it was capped
    base: "EncoderInfo | None" = None  # the one that it was fine-tuned from; its own files are then in the model

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "EncoderInfo":
        lists: dict[str, Any] = {name: tuple(stored[name]) for name in ("probe", "files", "settings")}
        return replace(cls(**stored | lists), base=stored["base"] and cls.of(stored["base"]))

    def without_folder(self) -> "EncoderInfo":
        """For others to see: just the last part of a folder's path."""
        name = PureWindowsPath(self.name).name if self.revision is None else self.name
        return replace(self, name=name, base=self.base and self.base.without_folder())


@dataclass(frozen=True)
class Encoder:
    """It can be sent to other processes, each of which opens the model on first use."""

    record: EncoderInfo
    encode: Any  # an Encode; one that has files also has its `memory`
    kept: Path | None = None  # a folder in which each block's vectors outlast an interrupted run
    spool: Path | None = None  # a folder in which each block's texts wait for a fine-tuning

    @classmethod
    def named(cls, given: str | os.PathLike[str] | Encode, *, to_tune: bool = False) -> "Encoder":
        """The user has named it, so it is downloaded if need be. PyTorch runs it, if both are there for that."""
        if callable(given) and not to_tune:
            vector = _checked(given([_PROBE]), 1, None)[0]
            probe = tuple((vector / (np.linalg.norm(vector) or 1))[:_PROBED_VALUES].round(4).tolist())
            return cls(EncoderInfo(getattr(given, "__name__", type(given).__name__), len(vector), probe=probe), given)
        listed = Files("", None, ()) if callable(given) else Files.listed(os.fspath(given), None, download=True)
        if _are_for_torch(listed.names) and (to_tune or find_spec("sentence_transformers")):
            from streamhier.corpus.features.encoders.torch_models import TorchModel

            model: Any = TorchModel.of(listed)
        elif to_tune:
            raise _untunable()
        else:
            from streamhier.corpus.features.encoders.onnx_models import OnnxModel

            model = OnnxModel.of(listed)
        dimensions, settings = _checked(model([_PROBE]), 1, None).shape[1], tuple(model.settings)
        record = EncoderInfo(listed.name, dimensions, listed.revision, model.checksum, (), model.files.names, settings)
        return cls(record, model)

    @classmethod
    def recorded(
        cls, record: EncoderInfo, given: str | os.PathLike[str] | Encode | None, stored: Segment | None = None
    ) -> "Encoder":
        """The one that a model was trained with, and no other. Unless it is `given`, nothing is downloaded."""
        if stored is not None:
            return cls(record, _model_of(record, Files(record.name, None, record.files, stored=stored)))
        if callable(given):
            found = cls.named(given)
            same = (found.record.dimensions, len(found.record.probe)) == (record.dimensions, len(record.probe))
            if not same or not np.allclose(found.record.probe, record.probe, rtol=0, atol=_PROBE_TOLERANCE):
                raise _differs(found.record.name, record)
            return cls(record, given)
        if record.checksum is None:
            raise ModelError(
                f'the model was trained with the Python function "{record.name}" as its encoder, which it cannot '
                "store; pass that again, as in streamhier.load(folder, encoder=function)"
            )
        if given is None and record.revision is None and not os.path.isabs(record.name):
            raise OptionError(f'this export needs the encoder "{record.name}"; give its folder with {option.encoder}')
        name = record.name if given is None else os.fspath(given)
        listed = Files.listed(name, record.revision if name == record.name else None, download=given is not None)
        if given is not None and not set(record.files) <= set(listed.names):
            raise _differs(name, record)
        model = _model_of(record, listed.only(record.files) if record.files else listed)
        with model.files.folder() as folder:
            if (
                not all((folder / one).is_file() for one in record.files)
                or model.files.checksum(folder) != record.checksum
            ):
                raise _differs(name, record)
        return cls(record, model)

    @classmethod
    def to_tune_again(cls, record: EncoderInfo | None, given: Any) -> "Encoder":
        """The encoder from which a stored model's was tuned, or else its own."""
        if record is None or not _are_for_torch((record.base or record).files):
            raise _untunable()
        return cls.recorded(record.base or record, given)

    @property
    def memory(self) -> int:
        """That it takes once it is open."""
        return int(self.encode.memory) if self.record.checksum else 0

    def on(self, threads: int, device: str | None) -> "Encoder":
        """PyTorch runs one block at a time, on so many threads of its own."""
        if not _are_for_torch(self.record.files):
            return self
        return replace(self, encode=replace(self.encode, threads=threads, device=device))

    def within(self, room: int) -> "Encoder":
        """The memory of attention goes with the square of a text's length, so a long limit is halved until it fits."""
        encoder = self
        while self.record.checksum and encoder.memory > room and encoder.encode.length > _USUAL_TOKENS:
            model = encoder.encode.shortened(max(_USUAL_TOKENS, encoder.encode.length // 2))
            encoder = replace(encoder, encode=model, record=replace(encoder.record, settings=tuple(model.settings)))
        if encoder is not self:
            log.info(
                "The encoder reads %d tokens of each text; more %s allows more", encoder.encode.length, option.memory
            )
        return encoder

    def vectors(self, texts: Strings) -> np.ndarray:
        """Quantised, a row for each text; zeros for an empty one."""
        if self.spool:
            spool_texts(self.spool, texts)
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
        return self.kept and self.kept / _digest(texts, repr(self.record))


def spool_texts(folder: Path, texts: Strings) -> None:
    folder.mkdir(exist_ok=True)
    with open(folder / _digest(texts), "wb") as file:
        np.save(file, texts.data[: texts.offsets[-1]])
        np.save(file, texts.offsets)


def spooled_texts(path: Path) -> Strings:
    with open(path, "rb") as file:
        return Strings(np.load(file), np.load(file))


def _digest(texts: Strings, more: str = "") -> str:
    digest = xxh3_128(more.encode())
    digest.update(texts.offsets.tobytes())
    digest.update(texts.data[: texts.offsets[-1]].tobytes())
    return digest.hexdigest()


def _are_for_torch(names: Sequence[str]) -> bool:
    return any(name.endswith((".safetensors", "pytorch_model.bin")) for name in names)


def _model_of(record: EncoderInfo, files: Files) -> Any:
    assert record.checksum
    if _are_for_torch(record.files):
        from streamhier.corpus.features.encoders.torch_models import TorchModel

        return TorchModel(files, record.checksum, *record.settings)
    from streamhier.corpus.features.encoders.onnx_models import OnnxModel, Settings, own_files, settings_in

    if record.files:
        return OnnxModel(files, record.checksum, Settings(*record.settings))
    return OnnxModel(own_files(files), record.checksum, settings_in(files))


def _differs(name: str, record: EncoderInfo) -> ModelError:
    at = f" at revision {record.revision}" if record.revision else ""
    return ModelError(
        f'the encoder "{name}" differs from the one that the model was trained with, "{record.name}"{at}; '
        f"give that one with {option.encoder}, or train again"
    )


def _untunable() -> OptionError:
    return OptionError(
        f"{option.fine_tune(True)} needs an encoder with PyTorch weights; train with one such as "
        f"{option.encoder('sentence-transformers/all-MiniLM-L6-v2')}"
    )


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

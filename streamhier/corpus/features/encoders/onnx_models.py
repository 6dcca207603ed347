"""Sentence encoders with ONNX weights. Their pooling, prompt and length are read from their own files."""

import json
import mmap
import os
import posixpath
import re
import threading
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamhier.core.errors import OptionError
from streamhier.core.options.naming import option
from streamhier.core.options.resources import MB
from streamhier.core.runtime.workers import checkpoint
from streamhier.corpus.features.encoders.files import Files, missing_extra

# Otherwise ONNX Runtime stores a device id and contacts its makers. It reads this as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
try:
    import onnxruntime
    import tokenizers
except ImportError as error:
    raise missing_extra(error, "embeddings") from None

# In order of preference. Eight-bit weights take a quarter of the memory, and give nearly the same vectors.
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENISER = "tokenizer.json"
_POOLING, _SENTENCE, _MODULES, _PROMPTS = (
    *("1_Pooling/config.json", "sentence_bert_config.json", "modules.json", "config_sentence_transformers.json"),
)
_SETTINGS = (_POOLING, _SENTENCE, "tokenizer_config.json", "config.json")
_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max", "lasttoken": "lasttoken"}
_OUTPUTS = ("sentence_embedding", "last_hidden_state", "token_embeddings")
# The settings of the recommended encoder's original, so that a copy of its folder works with no network.
_KNOWN = {
    "sentence-transformers/all-MiniLM-L6-v2": {_POOLING: {"pooling_mode": "mean"}, _SENTENCE: {"max_seq_length": 256}}
}
_E5 = re.compile(r"(^|/)(multilingual-)?e5-(small|base|large)(-v2)?$")  # Their cards ask for a prompt that no file has.
_DATA_FILE = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")  # in a graph: this key, and the length of its value
_USUAL_TOKENS = 512
_LETTERS_A_TOKEN = 100  # at most; a longer text is cut before it is tokenised
_TOKENS_A_BATCH = 256
_RUNTIME_BYTES = 50 * MB
_ATTENTION_BYTES = 16  # for each head and pair of tokens
_opening, _long_text = threading.Lock(), threading.Lock()


class Settings(NamedTuple):
    pooling: str
    tokens: int  # the most that are read
    prompt: str = ""
    heads: int = 0  # of attention
    first_position: int = 0
    in_batches: bool = False  # An eight-bit model scales its numbers by the whole batch, which would change a vector.
    lower_case: bool = False  # Texts are put in lower case, whatever the tokeniser does.


@dataclass(frozen=True)
class OnnxModel:
    """A function from texts to vectors."""

    files: Files  # first the weights, and then the tokeniser
    checksum: str
    settings: Settings

    @classmethod
    def of(cls, listed: Files) -> "OnnxModel":
        files = own_files(listed)
        with files.folder() as folder:
            files = files.only(dict.fromkeys([*files.names, *_data_files(folder, files.names[0])]))
        with files.folder() as folder:
            return cls(files, files.checksum(folder), _settings(listed))

    @property
    def length(self) -> int:
        return self.settings.tokens

    def shortened(self, tokens: int) -> "OnnxModel":
        return replace(self, settings=self.settings._replace(tokens=tokens))

    @property
    def memory(self) -> int:
        """A tokeniser takes many times its file. Texts past the usual length take turns, so they count once."""
        sizes, (_, tokens, _, heads, *_) = self.files.sizes(), self.settings
        attention = _ATTENTION_BYTES * heads * tokens**2 if tokens > _USUAL_TOKENS else 0
        return _RUNTIME_BYTES + int(1.3 * sum(sizes)) + 16 * sizes[1] + attention

    def __call__(self, texts: list[str]) -> np.ndarray:
        with _opening:
            opened = _open(self)
        return opened.vectors(texts)


class _Opened(NamedTuple):
    session: Any
    tokeniser: Any
    inputs: dict[str, Any]  # each one's type
    output: str
    settings: Settings

    def vectors(self, texts: list[str]) -> np.ndarray:
        """Only texts of one length share a batch, so none is padded."""
        settings, alike, found = self.settings, defaultdict[int, list[int]](list), dict[int, np.ndarray]()
        starts = (settings.prompt + text[: _LETTERS_A_TOKEN * settings.tokens] for text in texts)
        tokens = [self.tokeniser.encode(text.lower() if settings.lower_case else text).ids or [0] for text in starts]
        for row, ids in enumerate(tokens):
            alike[len(ids)].append(row)
        for length, rows in alike.items():
            step = max(1, _TOKENS_A_BATCH // length * settings.in_batches)
            for batch in (rows[at : at + step] for at in range(0, len(rows), step)):
                checkpoint()
                with _long_text if length > _USUAL_TOKENS else nullcontext():
                    found |= zip(batch, self._pooled(np.array([tokens[row] for row in batch])), strict=True)
        return np.array([found[row] for row in range(len(texts))])

    def _pooled(self, ids: np.ndarray) -> np.ndarray:
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        known["position_ids"] = np.zeros_like(ids) + np.arange(ids.shape[1]) + self.settings.first_position
        feed = {name: known[name].astype(kind) for name, kind in self.inputs.items()}
        states, pooling = self.session.run([self.output], feed)[0], self.settings.pooling
        if states.ndim == 2:  # The model has pooled them itself.
            return np.asarray(states)
        if pooling in ("mean", "max"):
            return np.asarray(states.mean(1) if pooling == "mean" else states.max(1))
        return np.asarray(states[:, 0 if pooling == "cls" else -1])


@lru_cache(4)
def _open(model: OnnxModel) -> _Opened:
    options, name = onnxruntime.SessionOptions(), model.files.name
    options.intra_op_num_threads, options.log_severity_level = 1, 3  # The workers are the threads.
    with model.files.folder() as folder:
        if model.files.checksum(folder) != model.checksum:
            raise OptionError(f"{folder}: the encoder's files here are not those that the model needs; copy those here")
        try:
            session = onnxruntime.InferenceSession(folder / model.files.names[0], options, ["CPUExecutionProvider"])
            tokeniser = tokenizers.Tokenizer.from_file(str(folder / TOKENISER))
            tokeniser.no_padding()
            tokeniser.enable_truncation(model.settings.tokens)
            inputs = {one.name: np.int32 if "int32" in one.type else np.int64 for one in session.get_inputs()}
            outputs = [one.name for one in session.get_outputs()]
            output = next((one for one in _OUTPUTS if one in outputs), outputs[0])
            if "logits" in output:
                raise ValueError(f"it gives {output}, which are a classifier's scores")
            opened = _Opened(session, tokeniser, inputs, output, model.settings)
            opened.vectors(["a test"])
        except Exception as error:  # Both libraries raise plain Exceptions.
            cause = f"it needs the input {error}" if isinstance(error, KeyError) else str(error).strip()[:300]
            raise OptionError(f"{name}: this is damaged, or not a sentence encoder ({cause}); give another") from None
    return opened


def own_files(listed: Files) -> Files:
    """The weights, the tokeniser, and the settings that lie beside them."""
    weights = next((name for name in WEIGHTS if name in listed.names), None)
    if weights is None or TOKENISER not in listed.names:
        has_torch = any(name.endswith((".safetensors", ".bin")) for name in listed.names)
        remedy = "for its PyTorch weights, run: pip install 'streamhier[torch]'" if has_torch else "give another"
        raise OptionError(f"{option.encoder(listed.name)}: this lacks {TOKENISER} or ONNX weights; {remedy}")
    return listed.only(
        [weights, TOKENISER, *(name for name in (f"{weights}_data", *_SETTINGS) if name in listed.names)]
    )


def settings_in(files: Files) -> Settings:
    """For a model that records none: those that its files give, with the tokeniser's own length before the model's."""
    found = _read(files, (*_SETTINGS, TOKENISER))
    length = found[_SENTENCE].get("max_seq_length") or (found[TOKENISER].get("truncation") or {}).get("max_length")
    return Settings(_pooling(files, found[_POOLING]), int(length or _limit(found)))


def _data_files(folder: Path, weights: str) -> list[str]:
    """Those in which the graph says that it keeps weights."""
    if not (folder / weights).stat().st_size:
        return []
    with open(folder / weights, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as graph:
        names = {graph[match.end() : match.end() + match[1][0]].decode() for match in _DATA_FILE.finditer(graph)}
    return sorted(posixpath.join(posixpath.dirname(weights), name) for name in names)


def _settings(listed: Files) -> Settings:
    """As sentence-transformers would have them. A conversion that lacks them has those of its original."""
    found = _read(listed, (*_SETTINGS, _MODULES, _PROMPTS))
    model, original = found["config.json"], str(found["config.json"].get("_name_or_path", ""))
    if not found[_POOLING] and original != listed.name and re.fullmatch(r"\w[\w.-]*/[\w.-]+", original):
        try:
            lent = _KNOWN.get(original) or _read(
                Files.listed(original, "main", download=listed.may_download), (_POOLING, _SENTENCE, _MODULES, _PROMPTS)
            )
        except OptionError:
            raise OptionError(
                f"{option.encoder(listed.name)}: this does not say how its tokens are pooled, and its original "
                f'"{original}" is not at hand; give a folder that has its {_POOLING} and {_SENTENCE}'
            ) from None
        found |= {name: settings for name, settings in lent.items() if not found[name]}
    modules = {str(module["type"]).rpartition(".")[2] for module in found[_MODULES]} - {
        "Transformer",
        "Pooling",
        "Normalize",
    }
    prompt = (found[_PROMPTS].get("prompts") or {}).get(found[_PROMPTS].get("default_prompt_name"), "")
    prompt = prompt or ("query: " if any(_E5.search(name) for name in (original, listed.name)) else "")
    if modules or (prompt and found[_POOLING].get("include_prompt") is False):
        cause = f"its {min(modules)} module" if modules else "the way in which it pools its prompt"
        raise OptionError(
            f"{option.encoder(listed.name)}: ONNX weights lack {cause}; give its PyTorch weights, and run: pip install "
            "'streamhier[torch]'"
        )
    first = (
        2 if model.get("model_type") in ("roberta", "xlm-roberta", "camembert", "mpnet") else 0
    )  # after the padding's
    tokens = min(int(found[_SENTENCE].get("max_seq_length") or _limit(found, first)), _limit(found, first, 1 << 20))
    heads, lower_case = int(model.get("num_attention_heads", 12)), bool(found[_SENTENCE].get("do_lower_case"))
    return Settings(_pooling(listed, found[_POOLING]), tokens, prompt, heads, first, lower_case=lower_case)


def _pooling(files: Files, settings: dict[str, Any]) -> str:
    modes = [key.removeprefix("pooling_mode_") for key, on in settings.items() if on is True and "_mode_" in key]
    modes = modes or [str(settings.get("pooling_mode", "mean"))]
    if len(modes) > 1 or (mode := _POOLINGS.get(modes[0], modes[0])) not in _POOLINGS.values():
        known = ", ".join(_POOLINGS.values())
        raise OptionError(f"{files.name}: its pooling is {' and '.join(modes)}, and not one of {known}; give another")
    return mode


def _limit(found: dict[str, Any], first_position: int = 0, otherwise: int = _USUAL_TOKENS) -> int:
    positions = found["config.json"].get("max_position_embeddings")
    limits = [found["tokenizer_config.json"].get("model_max_length"), positions and positions - first_position]
    return min((int(limit) for limit in limits if limit and limit < 1e6), default=otherwise)


def _read(listed: Files, names: tuple[str, ...]) -> dict[str, Any]:
    """Each of these JSON files; empty if it is not there."""
    found: dict[str, Any] = {name: {} for name in names}
    if not (present := listed.only(name for name in names if name in listed.names)).names:
        return found
    with present.folder() as folder:
        try:
            return found | {name: json.loads((folder / name).read_bytes()) for name in present.names}
        except ValueError as error:
            raise OptionError(f"{listed.name}: a file of its settings is damaged ({error}); copy it again") from None

"""Fine-tuning a sentence encoder, with PyTorch.

    minimise  -Σ_documents mean_{y in labels} log softmax(20 × cos(embedding, head))_y

over the encoder's layers and the head, which has a direction for each class and starts at its centroid. AdamW warms up
for a tenth of the steps and then decays to nothing. The word embeddings stay as they are: they are most of the weights,
and each is seen too seldom to learn much.
"""

import logging
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch.nn.functional import normalize

from streamhier.corpus.features.encoders.files import Files
from streamhier.corpus.features.encoders.onnx_models import TOKENISER, OnnxModel, Settings
from streamhier.corpus.features.encoders.torch_models import encoded, length_of, token_counts

_SCALE, _RATE, _HEAD_RATE, _WARM_UP = 20.0, 1e-4, 1e-3, 0.1
_BATCH, _SORTED_BATCHES = 64, 30  # documents; and the batches among which they are sorted by length
MOST_TOKENS = 128
# For each token, layer and hidden unit. The backward pass keeps half of this; batches of unlike shapes leave as much
# again in holes of the heap.
_BYTES_A_UNIT = 320
_SAVING_SECONDS = 30
_LEAST_COSINE = 0.9999


class TuningSet(NamedTuple):
    texts: list[str]
    labels: list[list[int]]  # rows of the head
    epochs: int
    seed: int

    def batches(self, lengths: np.ndarray) -> list[np.ndarray]:
        chance, found = np.random.default_rng(self.seed), []
        for _ in range(self.epochs):
            order, step = chance.permutation(len(lengths)), _BATCH * _SORTED_BATCHES
            runs = (order[at : at + step] for at in range(0, len(order), step))
            order = np.concatenate([run[np.argsort(lengths[run], kind="stable")] for run in runs])
            starts = chance.permutation(np.arange(0, len(order), _BATCH))
            found += [order[start : start + _BATCH] for start in starts]
        return found


class Tuner:
    def __init__(self, model: Any, centroids: np.ndarray) -> None:
        self._model, self._prompt = model, model.prompts.get(model.default_prompt_name)
        for module in model.modules():
            if isinstance(module, torch.nn.Embedding):
                module.requires_grad_(False)
        self._head = torch.nn.Parameter(normalize(torch.tensor(centroids, dtype=torch.float32, device=model.device)))
        self._weights = [self._head, *(weights for weights in model.parameters() if weights.requires_grad)]
        config = model.transformers_model and model.transformers_model.config
        self._token_bytes = _BYTES_A_UNIT * getattr(config, "hidden_size", 1) * getattr(config, "num_hidden_layers", 1)

    @property
    def least_memory(self) -> int:
        """A gradient and two moments for each weight, three more copies of the head, and one text's activations."""
        numbers = self._head.numel() + sum(weights.numel() for weights in self._weights)
        return 3 * 4 * numbers + MOST_TOKENS * self._token_bytes

    def tune(self, tuning_set: TuningSet, memory: int, saved: Path, advance: Callable[[float], object]) -> np.ndarray:
        """Returns the head. It goes on from the state in the file `saved`, and keeps that up to date."""
        model, longest = self._model, length_of(self._model)
        batches = tuning_set.batches(token_counts(model, tuning_set.texts))
        groups = [{"params": self._weights[:1], "lr": _HEAD_RATE}, {"params": self._weights[1:], "lr": _RATE}]
        optimiser, last = torch.optim.AdamW(groups, fused=model.device.type != "mps"), time.monotonic()
        tokens = MOST_TOKENS + (memory - self.least_memory) // self._token_bytes
        first = self._restore(optimiser, saved) if saved.is_file() else 0
        advance(sum(map(len, batches[:first])))
        model.train()
        if longest:
            model.max_seq_length = min(longest, MOST_TOKENS)
        with torch.random.fork_rng():
            for step, batch in enumerate(batches[first:], first):
                torch.manual_seed(tuning_set.seed * len(batches) + step)  # Dropout is then the same after a restart.
                share = min((step + 1) / (_WARM_UP * len(batches)), (1 - step / len(batches)) / (1 - _WARM_UP))
                for group, rate in zip(optimiser.param_groups, (_HEAD_RATE, _RATE), strict=True):
                    group["lr"] = rate * share
                self._add_gradient(tuning_set, batch, tokens)
                optimiser.step()
                optimiser.zero_grad()
                advance(len(batch))
                if time.monotonic() - last > _SAVING_SECONDS or step + 1 == len(batches):
                    self._save(optimiser, step + 1, saved)
                    last = time.monotonic()
        model.eval()
        if longest:
            model.max_seq_length = longest
        return np.asarray(self._head.detach().cpu().numpy())

    def _add_gradient(self, tuning_set: TuningSet, batch: np.ndarray, most_tokens: int) -> None:
        """In as many parts as the memory calls for."""
        texts, device = [tuning_set.texts[row] for row in batch], self._model.device
        inputs = self._model.preprocess(texts, prompt=self._prompt)
        # A static model has all its tokens in one row, and no activations to keep.
        step = max(1, most_tokens // inputs["input_ids"].shape[1]) if inputs["input_ids"].ndim > 1 else len(batch)
        for part in (slice(at, at + step) for at in range(0, len(batch), step)):
            if step < len(batch):
                inputs = self._model.preprocess(texts[part], prompt=self._prompt)
            own = {name: one.to(device) if torch.is_tensor(one) else one for name, one in inputs.items()}
            cosines = normalize(self._model(own)["sentence_embedding"]) @ normalize(self._head).T
            sets = [tuning_set.labels[row] for row in batch[part]]
            rows, labels, shares = zip(
                *((at, one, 1 / len(ones)) for at, ones in enumerate(sets) for one in ones), strict=True
            )
            chosen = (_SCALE * cosines).log_softmax(1)[list(rows), list(labels)]
            (-chosen @ torch.tensor(shares, device=device) / len(batch)).backward()

    def _save(self, optimiser: Any, steps: int, path: Path) -> None:
        tensors = {f"{at} weights": weights.detach() for at, weights in enumerate(self._weights)}
        for at, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{at} {name}": tensor for name, tensor in state.items()}
        path.parent.mkdir(exist_ok=True)
        save_file(tensors | {"0 done": torch.tensor(steps)}, path.with_suffix(".new"))
        with open(path.with_suffix(".new"), "rb+") as file:
            os.fsync(file.fileno())
        path.with_suffix(".new").replace(path)

    def _restore(self, optimiser: Any, path: Path) -> int:
        states = dict[int, dict[str, Any]]()
        for name, tensor in load_file(path).items():
            states.setdefault(int(name.split()[0]), {})[name.split()[1]] = tensor.clone()
        steps = int(states[0].pop("done"))
        for at, weights in enumerate(self._weights):
            weights.data.copy_(states[at].pop("weights"))
        optimiser.load_state_dict(optimiser.state_dict() | {"state": {at: one for at, one in states.items() if one}})
        return steps


def saved_as_onnx(model: Any, folder: Path, probes: list[str]) -> OnnxModel | None:
    """None unless it gives the same vectors for the `probes`."""

    class Whole(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            inputs = example | {"input_ids": input_ids, "attention_mask": attention_mask}
            return self.model(inputs)["sentence_embedding"]

    names, exporter = ["input_ids", "attention_mask"], logging.getLogger("torch.onnx")
    settings = Settings("mean", length_of(model), model.prompts.get(model.default_prompt_name) or "", 12, 0, True)
    level, expected, example = exporter.level, encoded(model, probes), {"modality": "text"}
    exporter.setLevel(logging.ERROR)
    try:
        tokens = model.cpu().preprocess(["a short text", "and one that is a little longer"])
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                Whole().eval(),
                tuple(tokens[name] for name in names),
                folder / "model.onnx",
                input_names=names,
                output_names=["sentence_embedding"],
                dynamic_shapes={name: {0: "texts", 1: "tokens"} for name in names},
                external_data=False,
                verbose=False,
            )
        _without_paths(folder / "model.onnx")
        model.tokenizer.backend_tokenizer.save(str(folder / TOKENISER))
        files = Files(str(folder), None, ("model.onnx", TOKENISER))
        converted = OnnxModel(files, files.checksum(folder), settings)
        cosines = torch.cosine_similarity(torch.tensor(converted(probes)), torch.tensor(expected))
    except Exception:  # An exporter can fail in any way, and PyTorch's own weights will do.
        return None
    finally:
        exporter.setLevel(level)
    return converted if cosines.min() >= _LEAST_COSINE else None


def _without_paths(path: Path) -> None:
    """The exporter notes where in the source each node came from, with the folders of this machine."""
    import onnx

    graph = onnx.load(path)
    parts: list[Any] = [graph, graph.graph, *graph.graph.node, *graph.graph.value_info]
    for part in parts:
        part.ClearField("metadata_props")
    onnx.save(graph, path)

"""Tiny sentence encoders, for tests. The one in ONNX looks up a random vector for each word."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

DIMENSIONS = 32


def write(folder: Path, texts: Iterable[str], synonyms: Mapping[str, str] | None = None, seed: int = 0) -> Path:
    """It knows the words of `texts`. Each key of `synonyms` has the vector of its value."""
    known = ["[UNK]", *sorted({word for text in texts for word in text.lower().split()})]
    table = np.random.default_rng(seed).normal(size=(len(known), DIMENSIONS)).astype(np.float32)
    table = np.concatenate([table, table[[known.index(word) for word in (synonyms or {}).values()]]])
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "word vectors",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["texts", "tokens", DIMENSIONS])],
        [numpy_helper.from_array(table, "table")],
    )
    folder.mkdir(parents=True)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), folder / "model.onnx"
    )
    vocabulary = {word: number for number, word in enumerate([*known, *(synonyms or {})])}
    tokeniser = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokeniser))
    return folder


def write_transformer(folder: Path, texts: Iterable[str], *, dense: bool = False, prompt: str = "") -> Path:
    """An untrained sentence-transformers model of one layer, that knows the words of `texts`."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    base = write(folder.with_name(f"{folder.name}-base"), texts)
    (base / "model.onnx").unlink()
    tokeniser = PreTrainedTokenizerFast(tokenizer_file=str(base / "tokenizer.json"), pad_token="[UNK]")
    tokeniser.save_pretrained(base)
    torch.manual_seed(0)
    sizes = {"hidden_size": DIMENSIONS, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(tokeniser), **sizes)).save_pretrained(base)
    modules = [Transformer(str(base), max_seq_length=64), Pooling(DIMENSIONS), *[Dense(DIMENSIONS, 24)] * dense]
    prompts = {"prompts": {"own": prompt}, "default_prompt_name": "own"} if prompt else {}
    SentenceTransformer(modules=modules, **prompts).save(str(folder), create_model_card=False)
    return folder

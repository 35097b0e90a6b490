"""Turns a sentence-transformers checkpoint of BERT or XLM-RoBERTa into a CTranslate2 encoder, without PyTorch."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, in which many checkpoints are saved)
import numpy as np
from ctranslate2.specs import Activation, TransformerEncoderModelSpec, TransformerEncoderSpec
from safetensors import safe_open
from tokenizers import Tokenizer

MAX_TOKENS = 512
_ROWS_AT_ONCE = 4096
_LARGEST_WEIGHT = 63
"""Seven bits, since products with eight overflow on x86 processors without VNNI."""


def write_encoder(checkpoint: Path, target: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_text())
    if config.get("model_type") not in ("bert", "xlm-roberta"):
        raise ValueError(f"it is a {config.get('model_type')} model, and only BERT and XLM-RoBERTa run locally")
    with safe_open(checkpoint / "model.safetensors", "numpy") as file:
        encoder = _encoder(config, _Weights(file))
    positions = len(encoder.position_encodings.encodings)
    spec = TransformerEncoderModelSpec(encoder)
    # Tokens are passed by number, so their names would only take up memory.
    spec.register_vocabulary([str(number) for number in range(config["vocab_size"])])
    spec.config.layer_norm_epsilon = config["layer_norm_eps"]
    spec.validate()
    spec.optimize()
    spec.save(str(target))

    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(min(MAX_TOKENS, positions))
    tokenizer.save(str(target / "tokenizer.json"), pretty=False)
    (target / "pooling.json").write_bytes((checkpoint / "1_Pooling" / "config.json").read_bytes())


class _Weights:
    def __init__(self, file: Any) -> None:
        self._file = file

    def __getitem__(self, name: str) -> Any:
        return self._file.get_tensor(name).astype(np.float32)

    def fill_matrix(self, layer: Any, *names: str) -> None:
        """As whole numbers. CTranslate2 would round the whole vocabulary at once, which takes gigabytes."""
        whole = np.concatenate([self._file.get_tensor(f"{name}.weight") for name in names])
        layer.weight, layer.weight_scale = np.empty(whole.shape, np.int8), np.empty(len(whole), np.float32)
        for start in range(0, len(whole), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            rows = whole[part].astype(np.float32)
            layer.weight_scale[part] = _LARGEST_WEIGHT / np.maximum(np.abs(rows).max(axis=1), 1e-12)
            layer.weight[part] = np.rint(rows * layer.weight_scale[part, None])

    def fill_linear(self, linear: Any, *names: str) -> None:
        """With several names, one layer does the work of them all."""
        self.fill_matrix(linear, *names)
        linear.bias = np.concatenate([self[f"{name}.bias"] for name in names])

    def fill_norm(self, norm: Any, name: str) -> None:
        norm.gamma, norm.beta = self[f"{name}.LayerNorm.weight"], self[f"{name}.LayerNorm.bias"]


def _encoder(config: dict[str, Any], weights: _Weights) -> Any:
    encoder = TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=Activation.GELU,
        layernorm_embedding=True,
    )
    encoder.scale_embeddings = False
    weights.fill_matrix(encoder.embeddings[0], "embeddings.word_embeddings")
    first = config["pad_token_id"] + 1 if config["model_type"] == "xlm-roberta" else 0
    # A single text has only tokens of the first type, so that type's vector can go in with the positions.
    encoder.position_encodings.encodings = (
        weights["embeddings.position_embeddings.weight"][first:] + weights["embeddings.token_type_embeddings.weight"][0]
    )
    weights.fill_norm(encoder.layernorm_embedding, "embeddings")
    for index, layer in enumerate(encoder.layer):
        name, attention = f"encoder.layer.{index}", layer.self_attention
        weights.fill_linear(
            attention.linear[0], *(f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
        )
        weights.fill_linear(attention.linear[1], f"{name}.attention.output.dense")
        weights.fill_norm(attention.layer_norm, f"{name}.attention.output")
        weights.fill_linear(layer.ffn.linear_0, f"{name}.intermediate.dense")
        weights.fill_linear(layer.ffn.linear_1, f"{name}.output.dense")
        weights.fill_norm(layer.ffn.layer_norm, f"{name}.output")
    return encoder

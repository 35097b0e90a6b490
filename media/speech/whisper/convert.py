"""Turns a Hugging Face Whisper checkpoint into a CTranslate2 model, without PyTorch."""

import json
import shutil
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, in which many checkpoints are saved)
import numpy as np
from ctranslate2.specs import WhisperSpec
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

CHECKPOINT_FILES = ("model.safetensors", "model-*.safetensors")

Tensors = dict[str, NDArray[np.float32]]


def write_ctranslate2(checkpoint: Path, tokenizer_file: Path, target: Path) -> None:
    config, weights = _read_checkpoint(checkpoint)
    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    for name in ("conv1", "conv2"):
        _fill_linear(getattr(spec.encoder, name), weights, f"encoder.{name}")
    for side in ("encoder", "decoder"):
        _fill_stack(getattr(spec, side), weights, side)
    spec.decoder.embeddings.weight = weights["decoder.embed_tokens.weight"]
    spec.decoder.projection.weight = weights["decoder.embed_tokens.weight"]

    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    vocabulary = tokenizer.get_vocab()
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)[: vocabulary["<|notimestamps|>"] + 1]
    tokens += [f"<|{step * 0.02:.2f}|>" for step in range(config["vocab_size"] - len(tokens))]
    spec.register_vocabulary(tokens)
    spec.config.suppress_ids = config.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = [
        tokenizer.encode(" ", add_special_tokens=False).ids[0],
        config["eos_token_id"],
    ]
    spec.config.lang_ids = list(range(tokens.index("<|en|>"), tokens.index("<|translate|>")))

    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    shutil.copyfile(tokenizer_file, target / "tokenizer.json")
    (target / "preprocessor_config.json").write_text(json.dumps({"feature_size": config["num_mel_bins"]}))


def _fill_stack(stack: Any, weights: Tensors, side: str) -> None:
    stack.position_encodings.encodings = weights[f"{side}.embed_positions.weight"]
    _fill_norm(stack.layer_norm, weights, f"{side}.layer_norm")
    for index, layer in enumerate(stack.layer):
        name = f"{side}.layers.{index}"
        _fill_attention(layer.self_attention, weights, f"{name}.self_attn", ["qkv"])
        if side == "decoder":
            _fill_attention(layer.attention, weights, f"{name}.encoder_attn", ["q", "kv"])
        _fill_norm(layer.ffn.layer_norm, weights, f"{name}.final_layer_norm")
        _fill_linear(layer.ffn.linear_0, weights, f"{name}.fc1")
        _fill_linear(layer.ffn.linear_1, weights, f"{name}.fc2")


def _fill_attention(attention: Any, weights: Tensors, name: str, groups: list[str]) -> None:
    _fill_norm(attention.layer_norm, weights, f"{name}_layer_norm")
    for linear, group in zip(attention.linear, groups, strict=False):
        _fill_linear(linear, weights, *(f"{name}.{letter}_proj" for letter in group))
    _fill_linear(attention.linear[-1], weights, f"{name}.out_proj")


def _fill_linear(linear: Any, weights: Tensors, *names: str) -> None:
    linear.weight, linear.bias = _fuse(weights, *names)


def _fill_norm(norm: Any, weights: Tensors, name: str) -> None:
    norm.gamma, norm.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]


def _read_checkpoint(folder: Path) -> tuple[dict[str, Any], Tensors]:
    """The model's configuration, and its tensors by name."""
    weights = {
        name.removeprefix("model."): tensor.astype(np.float32, copy=False)
        for pattern in CHECKPOINT_FILES
        for shard in folder.glob(pattern)
        for name, tensor in load_file(shard).items()
    }
    return json.loads((folder / "config.json").read_text()), weights


def _fuse(weights: Tensors, *names: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The matrix and bias of one linear layer that does the work of all the named ones."""
    matrices = [weights[f"{name}.weight"] for name in names]
    biases = [
        weights.get(f"{name}.bias", np.zeros(len(matrix), np.float32))
        for name, matrix in zip(names, matrices, strict=True)
    ]
    return np.concatenate(matrices), np.concatenate(biases)

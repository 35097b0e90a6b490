"""Writes a SmolLM3 checkpoint as one ONNX graph, with eight-bit weights.

A pass takes tokens of any number of conversations as one list. The mask says which of the cached tokens, and which of
each other, they may see. So nothing is padded, and a beginning that conversations share is stored and fetched once.
"""

import json
from pathlib import Path

import ml_dtypes  # noqa: F401 (it teaches NumPy the checkpoint's bfloat16)
import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto
from safetensors import safe_open

from midrun.common.onnx_writer import GraphWriter

BLOCK = 128
"""Weights and inputs are scaled in blocks of this many, so one large value, or one conversation, blurs no other."""


def write_graph(source: Path, target: Path) -> None:
    graph = _Graph(source, target / "model.onnx")
    graph.save(graph.build())


class _Graph(GraphWriter):
    def __init__(self, source: Path, path: Path) -> None:
        super().__init__(path)
        self._config = json.loads((source / "config.json").read_text())
        self._heads, self._key_heads = self._config["num_attention_heads"], self._config["num_key_value_heads"]
        self._width = self._config["hidden_size"] // self._heads
        self._files: dict[str, Path] = {}
        for file in source.glob("*.safetensors"):
            self._files |= dict.fromkeys(safe_open(file, "np").keys(), file)  # type: ignore[no-untyped-call]

    def build(self) -> list[str]:
        """The outputs are the logits of the `wanted` tokens, and each layer's keys and values of all new ones."""
        tokens, wanted, _ = (self.input(name, [name], TensorProto.INT64) for name in ("tokens", "wanted", "cells"))
        self.input("mask", ["rows", "seen"])
        for name in ("cos", "sin"):
            self.input(name, ["tokens", self._width])
        vocabulary, steps = _quantized(self._weight("embed_tokens"))
        x = self.op("Cast", self.op("Gather", vocabulary, tokens), to=TensorProto.FLOAT)
        x = self.op("Mul", self.op("Sub", x, np.float32(128)), self.op("Gather", steps[..., None], tokens))
        x, to_cache = self.op("Flatten", x), []
        for layer in range(self._config["num_hidden_layers"]):
            attended, fresh = self._attend(self._norm(x, f"layers.{layer}.input_layernorm"), layer)
            x = self.op("Add", x, attended)
            x = self.op("Add", x, self._feed_forward(x, f"layers.{layer}"))
            to_cache.append(fresh)
        return [self._product(self._norm(self.op("Gather", x, wanted), "norm"), vocabulary, steps), *to_cache]

    def _attend(self, x: str, layer: int) -> tuple[str, str]:
        name, heads, key_heads, width = f"layers.{layer}.self_attn", self._heads, self._key_heads, self._width
        x = self._linear(x, f"{name}.q_proj", f"{name}.k_proj", f"{name}.v_proj")
        x = self.op("Transpose", self.op("Reshape", x, [0, -1, width]), perm=[1, 0, 2])
        placed, values = self.op_with_outputs(2, "Split", x, [heads + key_heads, key_heads])
        if self._config["no_rope_layers"][layer]:  # Despite its name, 1 marks a layer that has rotary positions.
            first, second = self.op_with_outputs(2, "Split", placed, axis=-1, num_outputs=2)
            swapped = self.op("Concat", self.op("Neg", second), first, axis=-1)
            placed = self.op("Add", self.op("Mul", placed, "cos"), self.op("Mul", swapped, "sin"))
        queries, keys = self.op_with_outputs(2, "Split", placed, [heads, key_heads])
        fresh = self.op("Concat", keys, values, axis=0)

        # New tokens are rounded as the cache rounds them, so that it makes no difference which pass read a token.
        rounded = self.op("Cast", fresh, to=TensorProto.FLOAT16)
        cache = self.input(f"cache{layer}", [2 * key_heads, "capacity", width], TensorProto.FLOAT16)
        seen = self.op("Concat", self.op("Gather", cache, "cells", axis=1), rounded, axis=1)
        keys, values = (
            self.op("Cast", half, to=TensorProto.FLOAT)
            for half in self.op_with_outputs(2, "Split", seen, num_outputs=2)
        )
        # The heads that share a key head stand as its further rows, so that no key is copied.
        queries = self.op("Reshape", queries, [key_heads, -1, width])
        scores = self.op("FusedMatMul", queries, keys, transB=1, alpha=width**-0.5)
        x = self.op("MatMul", self.op("Softmax", self.op("Add", scores, "mask")), values)
        x = self.op("Transpose", self.op("Reshape", x, [heads, -1, width]), perm=[1, 0, 2])
        return self._linear(self.op("Flatten", x), f"{name}.o_proj"), fresh

    def _feed_forward(self, x: str, layer: str) -> str:
        x = self._norm(x, f"{layer}.post_attention_layernorm")
        gate = self.op("QuickGelu", self._linear(x, f"{layer}.mlp.gate_proj"), alpha=1.0)  # which is SiLU
        return self._linear(self.op("Mul", gate, self._linear(x, f"{layer}.mlp.up_proj")), f"{layer}.mlp.down_proj")

    def _norm(self, x: str, name: str) -> str:
        return self.op("SimplifiedLayerNormalization", x, self._weight(name), epsilon=self._config["rms_norm_eps"])

    def _linear(self, x: str, *names: str) -> str:
        return self._product(x, *_quantized(np.concatenate([self._weight(name) for name in names])))

    def _product(self, x: str, blocks: NDArray[np.uint8], steps: NDArray[np.float32]) -> str:
        layout = {"N": len(blocks), "K": blocks[0].size, "bits": 8, "block_size": BLOCK, "accuracy_level": 4}
        return self.op("MatMulNBits", x, blocks, steps, **layout)

    def _weight(self, name: str) -> NDArray[np.float32]:
        name = f"model.{name}.weight"
        with safe_open(self._files[name], "np") as file:
            return np.asarray(file.get_tensor(name), np.float32)


def _quantized(matrix: NDArray[np.float32]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Blocks that are stored with an offset of 128, and the step of each. It overwrites `matrix`, to spare memory."""
    blocks = matrix.reshape(len(matrix), -1, BLOCK)
    steps = np.maximum(np.maximum(blocks.max(-1), -blocks.min(-1)), np.float32(1e-12)) / np.float32(127)
    blocks /= steps[..., None]
    blocks += 128.5
    return blocks.astype(np.uint8), steps

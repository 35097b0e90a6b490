"""Writes Whisper's encoder and decoder as ONNX graphs, shaped for one short note on a CPU.

The encoder takes any subset of the window's positions (see `encoder_input.py`). The decoder takes any
number of tokens with a mask over one shared cache, so a prompt and a whole beam are one call each.
"""

from pathlib import Path

import numpy as np
from onnx import TensorProto

from midrun.common.onnx_writer import GraphWriter
from midrun.media.speech.whisper.weights import Weights

BLOCK = 128  # activations that share a scale in the decoder; divides the width of every Whisper


class Graph(GraphWriter):
    """The layers that both halves share. Rows are positions."""

    def __init__(self, weights: Weights, path: Path) -> None:
        super().__init__(path)
        self.weights = weights
        self.heads = int(weights.floats("encoder/num_heads"))
        self.width = len(weights.floats("encoder/layer_norm/gamma"))
        self.head_width = self.width // self.heads

    def linear(self, x: str, name: str) -> str:
        raise NotImplementedError

    def norm(self, x: str, name: str) -> str:
        gamma, beta = (self.weights.floats(f"{name}/layer_norm/{part}") for part in ("gamma", "beta"))
        return self.op("LayerNormalization", x, gamma, beta)

    def split_heads(self, x: str, parts: int) -> list[str]:
        """[rows, parts * width] to `parts` values of [heads, rows, head width]."""
        x = self.op("Transpose", self.op("Reshape", x, [0, -1, self.head_width]), perm=[1, 0, 2])
        return [x] if parts == 1 else self.op_with_outputs(parts, "Split", x, num_outputs=parts)

    def attend(self, queries: str, keys: str, values: str, bias: str) -> str:
        scores = self.op("FusedMatMul", queries, keys, transB=1, alpha=self.head_width**-0.5)
        mixed = self.op("MatMul", self.op("Softmax", self.op("Add", scores, bias)), values)
        return self.op("Reshape", self.op("Transpose", mixed, perm=[1, 0, 2]), [0, -1])

    def feed_forward(self, x: str, layer: str) -> str:
        hidden = self.op("Gelu", self.linear(self.norm(x, f"{layer}/ffn"), f"{layer}/ffn/linear_0"))
        return self.op("Add", x, self.linear(hidden, f"{layer}/ffn/linear_1"))


class Encoder(Graph):
    """A spectrogram in; out, the keys and values that each decoder layer attends to."""

    def linear(self, x: str, name: str) -> str:
        matrix, steps = self.weights.quantized(f"{name}/weight")
        # A few positions have values far above the rest, so each is scaled alone before it is rounded.
        peak = self.op("ReduceMax", self.op("Abs", x), [1])
        step = self.op("Add", self.op("Div", peak, np.float32(127)), np.float32(1e-12))
        y = self.op("DynamicQuantizeMatMul", self.op("Div", x, step), matrix.T, steps)
        return self.op("Add", self.op("Mul", y, step), self.weights.floats(f"{name}/bias"))

    def build(self) -> list[str]:
        bands = self.weights.floats("encoder/conv1/weight").shape[1]
        x = self.input("features", [1, bands, "frames"])
        rows = self.input("rows", ["kept"], TensorProto.INT64)
        positions = self.input("positions", ["kept"], TensorProto.INT64)
        bias = self.input("audio_bias", ["kept"])
        for name, stride in (("encoder/conv1", 1), ("encoder/conv2", 2)):
            kernel, offset = self.weights.floats(f"{name}/weight"), self.weights.floats(f"{name}/bias")
            x = self.op("Gelu", self.op("Conv", x, kernel, offset, pads=[1, 1], strides=[stride]))
        x = self.op("Gather", self.op("Transpose", self.op("Squeeze", x, [0])), rows)
        encodings = self.weights.floats("encoder/position_encodings/encodings")
        x = self.op("Add", x, self.op("Gather", encodings, positions))
        for layer in self.weights.layers("encoder"):
            name = f"{layer}/self_attention"
            queries, keys, values = self.split_heads(self.linear(self.norm(x, name), f"{name}/linear_0"), 3)
            x = self.op("Add", x, self.linear(self.attend(queries, keys, values, bias), f"{name}/linear_1"))
            x = self.feed_forward(x, layer)
        x = self.norm(x, "encoder")
        return [
            value
            for layer in self.weights.layers("decoder")
            for value in self.split_heads(self.linear(x, f"{layer}/attention/linear_1"), 2)
        ]


class Decoder(Graph):
    """New tokens in; out, logits for the `wanted` ones and the cache with the new tokens appended."""

    def linear(self, x: str, name: str) -> str:
        matrix, steps = self.weights.quantized(f"{name}/weight")
        outputs, inputs = matrix.shape
        blocks = (matrix.view(np.uint8) ^ 0x80).reshape(outputs, -1, BLOCK)  # stored with an offset of 128
        bias = ["", "", self.weights.floats(f"{name}/bias")] if f"{name}/bias" in self.weights else []
        layout = {"K": inputs, "N": outputs, "bits": 8, "block_size": BLOCK, "accuracy_level": 4}
        return self.op("MatMulNBits", x, blocks, np.repeat(steps, inputs // BLOCK), *bias, **layout)

    def build(self) -> list[str]:
        x = self._embed()
        mask = self.input("mask", ["new", "total"])
        bias = self.input("audio_bias", ["kept"])
        cache = []
        for index, layer in enumerate(self.weights.layers("decoder")):
            name = f"{layer}/self_attention"
            queries, *fresh = self.split_heads(self.linear(self.norm(x, name), f"{name}/linear_0"), 3)
            keys, values = (
                self.op("Concat", past, new, axis=1)
                for past, new in zip(self._keys_and_values("past", index), fresh, strict=True)
            )
            cache += [keys, values]
            x = self.op("Add", x, self.linear(self.attend(queries, keys, values, mask), f"{name}/linear_1"))

            name = f"{layer}/attention"
            [queries] = self.split_heads(self.linear(self.norm(x, name), f"{name}/linear_0"), 1)
            keys, values = self._keys_and_values("audio", index)
            x = self.op("Add", x, self.linear(self.attend(queries, keys, values, bias), f"{name}/linear_2"))
            x = self.feed_forward(x, layer)
        x = self.op("Gather", x, self.input("wanted", ["results"], TensorProto.INT64))
        return [self.linear(self.norm(x, "decoder"), "decoder/projection"), *cache]

    def _embed(self) -> str:
        tokens = self.input("tokens", ["new"], TensorProto.INT64)
        positions = self.input("positions", ["new"], TensorProto.INT64)
        table, steps = self.weights.quantized("decoder/embeddings/weight")
        x = self.op("Cast", self.op("Gather", table, tokens), to=TensorProto.FLOAT)
        x = self.op("Mul", x, self.op("Gather", steps[:, None], tokens))
        encodings = self.weights.floats("decoder/position_encodings/encodings")
        return self.op("Add", x, self.op("Gather", encodings, positions))

    def _keys_and_values(self, source: str, layer: int) -> list[str]:
        shape: list[int | str] = [self.heads, source, self.head_width]
        return [self.input(f"{source}{2 * layer + part}", shape) for part in range(2)]


def write_graphs(model: Path, target: Path) -> None:
    """Writes encoder.onnx and decoder.onnx for the CTranslate2 model in the folder `model`."""
    weights = Weights(model)
    for graph in (Encoder(weights, target / "encoder.onnx"), Decoder(weights, target / "decoder.onnx")):
        graph.save(graph.build())

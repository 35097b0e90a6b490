"""Writes Whisper's encoder and decoder as ONNX graphs, shaped for one short note on a CPU.

The encoder takes any subset of the window's positions (see `encoder_input.py`). The decoder takes any
number of tokens with a mask over one shared cache, so a prompt and a whole beam are one call each.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from midrun.media.speech.weights import Weights

RUNTIME_OPERATORS = {"DynamicQuantizeMatMul", "FusedMatMul", "MatMulNBits"}
BLOCK = 128  # activations that share a scale in the decoder; divides the width of every Whisper


class Graph:
    """The layers that both halves share. Values are named by strings, and rows are positions."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.heads = int(weights.floats("encoder/num_heads"))
        self.width = len(weights.floats("encoder/layer_norm/gamma"))
        self.head_width = self.width // self.heads
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, shape: Sequence[int | str], kind: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.op_with_outputs(1, operator, *inputs, **attributes)[0]

    def op_with_outputs(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Adds a node. An input that is not the name of a value becomes a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        outputs = [f"value{len(self._nodes)}_{index}" for index in range(count)]
        domain = "com.microsoft" if operator in RUNTIME_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs

    def _constant(self, value: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self._constants)}"))
        return self._constants[-1].name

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

    def save(self, outputs: Sequence[str], path: Path) -> None:
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, results, self._constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=10)
        onnx.save(model, path, save_as_external_data=True, location=f"{path.stem}.data")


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


def _write_probe(weights: Weights, path: Path) -> None:
    """One eight-bit product of the largest values, which shows whether this processor overflows."""
    graph = Graph(weights)
    x = graph.input("x", [1, BLOCK])
    matrix, steps = np.full((BLOCK, BLOCK), 127, np.int8), np.float32(1 / 127 / BLOCK)
    graph.save([graph.op("DynamicQuantizeMatMul", x, matrix, steps)], path)


def write_graphs(model: Path, target: Path) -> None:
    """Writes encoder.onnx, decoder.onnx and probe.onnx for the CTranslate2 model in the folder `model`."""
    weights = Weights(model)
    _write_probe(weights, target / "probe.onnx")
    for name, graph in (("encoder", Encoder(weights)), ("decoder", Decoder(weights))):
        graph.save(graph.build(), target / f"{name}.onnx")

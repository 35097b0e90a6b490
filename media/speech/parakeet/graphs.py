"""Writes Parakeet as three ONNX graphs, straight from its safetensors. Rows are frames of 80 ms."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto
from safetensors import safe_open

from midrun.common.onnx_writer import GraphWriter
from midrun.media.speech.parakeet.features import BANDS, MOST_FRAMES

Floats = NDArray[np.float32]

LAYERS, WIDTH, HEADS, DECODER_WIDTH = 24, 1024, 8, 640
HEAD_WIDTH = WIDTH // HEADS
KERNEL = 9


class _Graph(GraphWriter):
    def __init__(self, checkpoint: Path, path: Path, bits: int) -> None:
        super().__init__(path)
        self._checkpoint = checkpoint
        self._largest = 2 ** (bits - 1) - 1

    def tensor(self, name: str) -> Floats:
        # Opened anew each time, so that the pages of the 2.5 GB file do not pile up in memory.
        with safe_open(self._checkpoint, "np") as file:
            tensor: Floats = file.get_tensor(name)
        return tensor

    def product(self, x: str, matrix: Floats, bias: Floats | None = None) -> str:
        """`matrix` has a row for each output, and each row gets a scale of its own."""
        matrix = matrix.reshape(len(matrix), -1)
        steps = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / np.float32(self._largest)
        rounded = np.rint(matrix / steps[:, None]).astype(np.int8)
        return self.op("DynamicQuantizeMatMul", x, rounded.T, steps, *([] if bias is None else ["", bias]))

    def linear(self, x: str, name: str) -> str:
        return self.product(x, self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"))


class _Encoder(_Graph):
    def build(self) -> list[str]:
        x = self._subsample(self.input("features", [1, 1, "windows", BANDS]))
        frames = self.op("Shape", x, start=0, end=1)
        # Of the relative positions, a sound needs those from frames - 1 down to 1 - frames.
        reach = self.op("Sub", [MOST_FRAMES], frames), self.op("Add", [MOST_FRAMES - 1], frames)
        for index in range(LAYERS):
            layer = f"encoder.layers.{index}"
            x = self.op("Add", x, self._feed_forward(x, layer, "feed_forward1"))
            x = self.op("Add", x, self._attend(self._norm(x, f"{layer}.norm_self_att"), layer, frames, reach))
            x = self.op("Add", x, self._convolve(self._norm(x, f"{layer}.norm_conv"), f"{layer}.conv"))
            x = self._norm(self.op("Add", x, self._feed_forward(x, layer, "feed_forward2")), f"{layer}.norm_out")
        return [self.linear(x, "encoder_projector")]

    def _subsample(self, x: str) -> str:
        def convolve(x: str, index: int, **attributes: Any) -> str:
            name = f"encoder.subsampling.layers.{index}"
            return self.op("Conv", x, self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"), **attributes)

        halving = {"strides": [2, 2], "pads": [1] * 4}
        x = self.op("Relu", convolve(x, 0, **halving))
        for index in (2, 5):
            x = self.op("Relu", convolve(convolve(x, index, group=256, **halving), index + 1))
        x = self.op("Reshape", self.op("Transpose", x, perm=[2, 0, 1, 3]), [0, -1])
        return self.linear(x, "encoder.subsampling.linear")

    def _norm(self, x: str, name: str) -> str:
        return self.op("LayerNormalization", x, self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"))

    def _silu(self, x: str) -> str:
        return self.op("QuickGelu", x, alpha=1.0)

    def _feed_forward(self, x: str, layer: str, name: str) -> str:
        hidden = self.product(self._norm(x, f"{layer}.norm_{name}"), self.tensor(f"{layer}.{name}.linear1.weight"))
        return self.product(self._silu(hidden), self.tensor(f"{layer}.{name}.linear2.weight") * np.float32(0.5))

    def _attend(self, x: str, layer: str, frames: str, reach: tuple[str, str]) -> str:
        name, scale = f"{layer}.self_attn", np.float32(HEAD_WIDTH**-0.5)
        for_content, for_position = (self.tensor(f"{name}.bias_{each}") for each in "uv")
        matrix = np.concatenate([self.tensor(f"{name}.{each}_proj.weight") for each in "qkv"])
        both = self.product(x, matrix, np.pad(for_content.ravel(), (0, 2 * WIDTH)))
        by_head = self.op("Transpose", self.op("Reshape", both, [0, -1, HEAD_WIDTH]), perm=[1, 0, 2])
        queries, keys, values = self.op_with_outputs(3, "Split", by_head, num_outputs=3)

        # The keys of the relative positions do not depend on the sound, so they are worked out here.
        relative = _relative_positions() @ self.tensor(f"{name}.relative_k_proj.weight").T * scale
        relative_keys = self.op("Slice", relative.reshape(-1, HEADS, HEAD_WIDTH).transpose(1, 0, 2), *reach, [1])
        shifted_queries = self.op("Add", queries, (for_position - for_content)[:, None])
        by_distance = self.op("FusedMatMul", shifted_queries, relative_keys, transB=1)
        by_content = self.op("FusedMatMul", queries, keys, transB=1, alpha=float(scale))
        scores = self.op("Add", by_content, self._by_frame(by_distance, frames))
        mixed = self.op("Transpose", self.op("MatMul", self.op("Softmax", scores), values), perm=[1, 0, 2])
        return self.product(self.op("Reshape", mixed, [0, -1]), self.tensor(f"{name}.o_proj.weight"))

    def _by_frame(self, by_distance: str, frames: str) -> str:
        """Each row has a score for every distance. Read with rows one shorter, each begins one further to the left."""
        padded = self.op("Reshape", self.op("Pad", by_distance, [0, 0, 0, 0, 0, 1]), [HEADS, -1])
        flat = self.op("Slice", padded, self.op("Sub", frames, [1]), [-1], [1])
        rows = self.op("Reshape", flat, self.op("Concat", [HEADS], frames, [-1], axis=0))
        return self.op("Slice", rows, [0], frames, [2])

    def _convolve(self, x: str, name: str) -> str:
        doubled = self.product(x, self.tensor(f"{name}.pointwise_conv1.weight"))
        signal, gate = self.op_with_outputs(2, "Split", doubled, axis=1, num_outputs=2)
        x = self.op("Mul", signal, self.op("Sigmoid", gate))
        # Batch normalization is folded into the kernel.
        gain = self.tensor(f"{name}.norm.weight") / np.sqrt(self.tensor(f"{name}.norm.running_var") + 1e-5)
        bias = self.tensor(f"{name}.norm.bias") - self.tensor(f"{name}.norm.running_mean") * gain
        kernel = (self.tensor(f"{name}.depthwise_conv.weight") * gain[:, None, None])[:, :, None]
        # As a picture of one row, for which the runtime has a fast depthwise kernel.
        x = self.op("Transpose", self.op("Reshape", x, [1, 1, -1, WIDTH]), perm=[0, 3, 1, 2])
        x = self.op("Conv", x, kernel, bias, group=WIDTH, pads=[0, KERNEL // 2] * 2)
        x = self.op("Reshape", self.op("Transpose", x, perm=[0, 2, 3, 1]), [-1, WIDTH])
        return self.product(self._silu(x), self.tensor(f"{name}.pointwise_conv2.weight"))


class _Predictor(_Graph):
    """The last token and the LSTM's state in; out, what the text so far predicts, and the new state."""

    def build(self) -> list[str]:
        x = self.op("Gather", self.tensor("decoder.embedding.weight"), self.input("token", [1], TensorProto.INT64))
        state = []
        for layer in range(2):
            hidden, cell = (self.input(f"state{2 * layer + part}", [1, DECODER_WIDTH]) for part in range(2))
            from_input, from_hidden = (
                self.product(
                    value,
                    self.tensor(f"decoder.lstm.weight_{kind}_l{layer}"),
                    self.tensor(f"decoder.lstm.bias_{kind}_l{layer}"),
                )
                for value, kind in ((x, "ih"), (hidden, "hh"))
            )
            gates = self.op("Add", from_input, from_hidden)
            take, keep, candidate, show = self.op_with_outputs(4, "Split", gates, axis=1, num_outputs=4)
            new = self.op("Mul", self.op("Sigmoid", take), self.op("Tanh", candidate))
            cell = self.op("Add", self.op("Mul", self.op("Sigmoid", keep), cell), new)
            x = self.op("Mul", self.op("Sigmoid", show), self.op("Tanh", cell))
            state += [x, cell]
        return [self.linear(x, "decoder.decoder_projector"), *state]


class _Joint(_Graph):
    """A frame plus the prediction in; out, the logits of the next token, and then of how many frames it lasts."""

    def build(self) -> list[str]:
        return [self.linear(self.op("Relu", self.input("sum", [1, DECODER_WIDTH])), "joint.head")]


def _relative_positions() -> Floats:
    distances = np.arange(MOST_FRAMES - 1, -MOST_FRAMES, -1)
    angles = distances[:, None] / 10_000 ** (np.arange(0, WIDTH, 2) / WIDTH)
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(distances), WIDTH).astype(np.float32)


def write_graphs(checkpoint: Path, target: Path, bits: int) -> None:
    for name, kind in (("encoder", _Encoder), ("predictor", _Predictor), ("joint", _Joint)):
        graph = kind(checkpoint, target / f"{name}.onnx", bits)
        graph.save(graph.build())

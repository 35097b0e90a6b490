"""Writes an ONNX graph node by node. Large constants go straight to a file beside it, so no model is held whole."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data

RUNTIME_OPERATORS = {"DynamicQuantizeMatMul", "FusedMatMul", "MatMulNBits", "QuickGelu", "MultiHeadAttention"}
INLINE_BYTES = 16_384
ALIGNMENT = 65_536
"""A constant that begins at a page's start can be mapped into memory."""


class GraphWriter:
    """Values are named by strings."""

    def __init__(self, path: Path) -> None:
        self._path = path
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

    def save(self, outputs: Sequence[str]) -> None:
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, self._path.stem, self._inputs, results, self._constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        self._path.write_bytes(helper.make_model(graph, opset_imports=versions, ir_version=10).SerializeToString())

    def _constant(self, value: Any) -> str:
        tensor = numpy_helper.from_array(np.asarray(value), f"constant{len(self._constants)}")
        if len(data := tensor.raw_data) > INLINE_BYTES:
            with (location := self._path.with_suffix(".data")).open("ab") as file:
                file.write(bytes(-file.tell() % ALIGNMENT))
                set_external_data(tensor, location.name, file.tell(), len(data))
                file.write(data)
            tensor.ClearField("raw_data")
            tensor = TensorProto.FromString(tensor.SerializeToString())  # A cleared field keeps its memory.
        self._constants.append(tensor)
        return tensor.name

"""Reads the tensors of a CTranslate2 model, so that the CPU and the GPU run the same weights."""

import struct
from pathlib import Path
from typing import Any, BinaryIO

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

TYPES = ("float32", "int8", "int16", "int32", "float16", ml_dtypes.bfloat16)


class Weights:
    def __init__(self, folder: Path) -> None:
        self._tensors: dict[str, NDArray[Any]] = {}
        with (folder / "model.bin").open("rb") as file:
            _number(file, "I")  # format version
            if _text(file) != "WhisperSpec":
                raise ValueError("it is not a Whisper model")
            _number(file, "I")  # revision
            for _ in range(_number(file, "I")):
                name = _text(file)
                shape = [_number(file, "I") for _ in range(_number(file, "B"))]
                kind = TYPES[_number(file, "B")]
                self._tensors[name] = np.frombuffer(file.read(_number(file, "I")), kind).reshape(shape)
            for _ in range(_number(file, "I")):
                alias, name = _text(file), _text(file)
                self._tensors[alias] = self._tensors[name]
                if f"{name}_scale" in self._tensors:
                    self._tensors[f"{alias}_scale"] = self._tensors[f"{name}_scale"]

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def floats(self, name: str) -> NDArray[np.float32]:
        tensor = self._tensors[name].astype(np.float32)
        scale = self._tensors.get(f"{name}_scale")
        return tensor if scale is None else (tensor.T / scale).T

    def quantized(self, name: str) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
        """A matrix in eight bits, and the value of one step in each row. Exact if it was stored so."""
        matrix = self.floats(name)
        steps = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / np.float32(127)
        return np.rint(matrix / steps[:, None]).astype(np.int8), steps

    def layers(self, side: str) -> list[str]:
        count = sum(name.startswith(side) and name.endswith("ffn/linear_0/weight") for name in self._tensors)
        return [f"{side}/layer_{index}" for index in range(count)]


def _number(file: BinaryIO, code: str) -> int:
    content = file.read(struct.calcsize(code))
    if len(content) < struct.calcsize(code):
        raise ValueError("model.bin is cut off")
    return int(struct.unpack(code, content)[0])


def _text(file: BinaryIO) -> str:
    return file.read(_number(file, "H"))[:-1].decode()

"""Runs the ONNX graphs: on every core for a lone segment, on one core each when segments overlap."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from midrun.common.onnx_sessions import eight_bits_overflow, open_session

Floats = NDArray[np.float32]


class Network:
    def __init__(self, graphs: Path, cores: int) -> None:
        self._graphs = graphs
        self._threads = cores
        self._lock = threading.Lock()
        self._segments = 0
        self._sessions: dict[tuple[str, int], InferenceSession] = {}
        self.bands: int = self._session("encoder").get_inputs()[0].shape[1]
        self.vocabulary_size: int = self._session("decoder").get_outputs()[0].shape[1]

    @contextmanager
    def one_segment(self) -> Iterator[None]:
        with self._lock:
            self._segments += 1
        try:
            yield
        finally:
            with self._lock:
                self._segments -= 1

    def run(self, graph: str, inputs: Mapping[str, NDArray[Any]]) -> list[Floats]:
        outputs: list[Floats] = self._session(graph).run(None, inputs)
        return outputs

    def _session(self, graph: str) -> InferenceSession:
        # A session's threads are fixed, so there are two. The second is loaded at the first overlap.
        with self._lock:
            threads = 1 if self._segments > 1 else self._threads
            if (graph, threads) not in self._sessions:
                path = self._graphs / f"{graph}.onnx"
                self._sessions[graph, threads] = open_session(path, threads, eight_bits_overflow())
            return self._sessions[graph, threads]

"""Runs the ONNX graphs: on every core for a lone segment, on one core each when segments overlap."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession, SessionOptions

Floats = NDArray[np.float32]

MAX_THREADS = 8  # for one segment; its matrices are too small to keep more busy


class Network:
    def __init__(self, graphs: Path, cores: int) -> None:
        self._graphs = graphs
        self._threads = min(cores, MAX_THREADS)
        self._guard_overflow = _overflows(graphs / "probe.onnx")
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
                self._sessions[graph, threads] = _open(path, threads, self._guard_overflow)
            return self._sessions[graph, threads]


def _open(graph: Path, threads: int, guard_overflow: bool) -> InferenceSession:
    options = SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would keep a plan for every shape, and shapes seldom repeat
    # Threads spin across the gaps inside one step, and otherwise leave the core to others.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "40")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.x64quantprecision", str(int(guard_overflow)))
    return InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])


def _overflows(probe: Path) -> bool:
    """True on x86 processors without VNNI. The guard against it would slow the others by a third."""
    session = _open(probe, threads=1, guard_overflow=False)
    ones = np.ones(session.get_inputs()[0].shape, np.float32)
    return not np.allclose(session.run(None, {"x": ones})[0], ones, atol=0.01)

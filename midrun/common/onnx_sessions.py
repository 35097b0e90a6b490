"""Opens graphs in ONNX Runtime, on the CPU."""

from functools import cache
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession, SessionOptions

from midrun.common.model_cache import cached

MAX_THREADS = 8  # for one segment; its matrices are too small to keep more busy
_PROBE_WIDTH = 128


def open_session(graph: Path, threads: int, guard_overflow: bool = False) -> InferenceSession:
    options = SessionOptions()
    options.intra_op_num_threads = min(threads, MAX_THREADS)
    options.enable_mem_pattern = False  # it would keep a plan for every shape, and shapes seldom repeat
    # Threads spin across the gaps inside one step, and otherwise leave the core to others.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "40")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.x64quantprecision", str(int(guard_overflow)))
    return InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])


@cache
def eight_bits_overflow() -> bool:
    """True on x86 processors without VNNI, where a product of the largest eight-bit values comes out wrong."""
    ones = np.ones((1, _PROBE_WIDTH), np.float32)
    session = open_session(cached("speech/probe", _write_probe) / "probe.onnx", threads=1)
    return not np.allclose(session.run(None, {"x": ones})[0], ones, atol=0.01)


def _write_probe(folder: Path) -> None:
    from midrun.common.onnx_writer import GraphWriter  # onnx is slow to import, and needed only this once

    graph = GraphWriter(folder / "probe.onnx")
    matrix, steps = np.full((_PROBE_WIDTH, _PROBE_WIDTH), 127, np.int8), np.float32(1 / 127 / _PROBE_WIDTH)
    graph.save([graph.op("DynamicQuantizeMatMul", graph.input("x", [1, _PROBE_WIDTH]), matrix, steps)])

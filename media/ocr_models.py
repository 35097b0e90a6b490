"""RapidOCR's two models, on all cores: one finds the lines in a picture, and the other reads them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import rapidocr
from numpy.typing import NDArray
from onnxruntime import InferenceSession, RunOptions
from PIL import Image

from midrun.common.cores import usable_cores
from midrun.common.onnx_sessions import MAX_THREADS, open_session
from midrun.media.images import MAX_SIDE
from midrun.media.ocr_doubts import mark_doubts

_DETECTOR = Path(rapidocr.__file__).parent / "models" / "PP-OCRv6_det_small.onnx"
_STEPS_PER_HEIGHT = 6  # the recognizer gives a character's place in these
_loading = threading.Lock()


@dataclass(frozen=True)
class FoundLine:
    corners: NDArray[np.float32]
    crop: Image.Image
    text: str
    score: float


def find_lines(image: Image.Image) -> list[FoundLine]:
    """With those that could not be read, which RapidOCR by itself would drop."""
    with _loading:
        engine = _engine()
    bgr = np.ascontiguousarray(np.asarray(image)[:, :, ::-1])
    if (boxes := engine.text_det(bgr).boxes) is None:
        return []
    with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS), "ocr-line") as threads:
        return list(threads.map(partial(_read, engine), boxes, engine.crop_text_regions(bgr, boxes)))


def _read(engine: Any, corners: NDArray[np.float32], bgr: NDArray[np.uint8]) -> FoundLine:
    read, crop = engine.recognize_txt([bgr]), Image.fromarray(bgr[:, :, ::-1])
    [text], [score], [details] = read.txts, read.scores, read.word_results
    step = crop.height / _STEPS_PER_HEIGHT
    places = [(column + 0.5) * step for word in details.word_cols for column in word]
    scores = [each for char, each in zip(text, details.confs, strict=False) if not char.isspace()]
    return FoundLine(corners, crop, mark_doubts(text, crop, places, scores), float(score))


@cache
def _engine() -> Any:
    engine: Any = rapidocr.RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.return_word_box": True,
            "Det.limit_type": "max",
            "Det.limit_side_len": MAX_SIDE,
            "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,  # A line is too small to share, so each has a thread.
            "EngineConfig.onnxruntime.inter_op_num_threads": 1,
        }
    )
    detector = engine._load_det_model()
    detector.session = partial(_detect, open_session(_DETECTOR, usable_cores()))
    detector.mean, detector.std = np.float32(detector.mean), np.float32(detector.std)  # Or pixels become doubles.
    return engine


def _detect(session: InferenceSession, pixels: NDArray[np.float32]) -> Any:
    options = RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")  # Or 400 MB would stay taken.
    return session.run(None, {"x": pixels}, options)[0]

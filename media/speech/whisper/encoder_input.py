"""The encoder's input: the sound at full detail, and a sample of the padding.

Whisper was trained on 30-second windows, and in a short one it misses the end and repeats itself.
But padding is the same everywhere except for its position. So a few evenly spaced positions stand in
for all of it, and attention counts each as many times as the positions that it replaces.
"""

from typing import Any

import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from numpy.typing import NDArray

POSITIONS = 1500  # in the whole window; each covers two frames of the spectrogram, or 20 ms
DETAILED_PADDING = 50
STAND_INS = 100


def spectrogram(samples: NDArray[np.float32], extractor: FeatureExtractor) -> NDArray[np.float32]:
    """What `extractor(samples)` gives, without BLAS, whose idle threads would spin on the model's cores."""
    size = extractor.n_fft
    taper = np.hanning(size + 1)[:-1].astype(np.float32)
    waves = extractor.stft(
        np.pad(samples, (0, size // 2)), size, extractor.hop_length, window=taper, return_complex=True
    )
    power = np.einsum("bf,ft->bt", extractor.mel_filters, np.abs(waves[:, :-1]) ** 2)
    levels = np.log10(np.maximum(power, 1e-10), dtype=np.float32)
    features: NDArray[np.float32] = np.maximum(levels, levels.max() - 8) / 4 + 1
    return features


def fit_window(features: NDArray[np.float32], *, whole: bool = False) -> dict[str, NDArray[Any]]:
    """The encoder's inputs for a spectrogram of [bands, frames]. With `whole`, nothing is left out."""
    frames = features.shape[1]
    detailed = POSITIONS if whole else min(POSITIONS, frames // 2 + DETAILED_PADDING)
    edges = np.linspace(detailed, POSITIONS, min(STAND_INS, POSITIONS - detailed) + 1)
    positions = np.concatenate([np.arange(detailed), (edges[:-1] + edges[1:]) / 2]).astype(np.int64)
    counts = np.concatenate([np.ones(detailed), np.diff(edges)])
    # Two positions more than the detailed ones: the stand-ins copy the first, which is clear of the edge.
    padding = 2 * min(POSITIONS, detailed + 2) - frames
    return {
        "features": np.pad(features, ((0, 0), (0, padding)))[None],
        "rows": np.minimum(positions, detailed),
        "positions": positions,
        "audio_bias": np.log(counts, dtype=np.float32),
    }

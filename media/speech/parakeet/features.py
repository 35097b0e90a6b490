"""The encoder's input: a log-mel spectrogram, with each band normalized over the sound."""

from functools import cache

import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from numpy.typing import NDArray

from midrun.media.speech.audio import RATE

BANDS = 128
MOST_FRAMES = 256
"""Of the encoder's, each eight windows or 80 ms long: just over 20 s."""

_HOP, _WINDOW, _FFT = 160, 400, 512
_PRE_EMPHASIS = 0.97


def spectrogram(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """[windows, bands]."""
    emphasized = np.append(samples[:1], samples[1:] - np.float32(_PRE_EMPHASIS) * samples[:-1])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(emphasized, _WINDOW // 2), _WINDOW)[::_HOP][:-1]
    waves = np.fft.rfft(windows * np.hanning(_WINDOW).astype(np.float32), _FFT)
    power = waves.real**2 + waves.imag**2
    # Each band covers few frequencies. A matrix product would wake BLAS, whose idle threads spin on the model's cores.
    frequencies, weights, starts = _filters()
    levels = np.log(np.add.reduceat(power[:, frequencies] * weights, starts, axis=1) + 2**-24)
    features: NDArray[np.float32] = (levels - levels.mean(axis=0)) / (levels.std(axis=0, ddof=1) + 1e-5)
    return features


@cache
def _filters() -> tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.intp]]:
    """The frequencies of all bands in a row, their weights, and where each band begins."""
    matrix = FeatureExtractor.get_mel_filters(RATE, _FFT, BANDS).astype(np.float32)
    is_used = matrix > 0
    is_used[:, 0] = True  # So that no band is empty.
    bands, frequencies = np.nonzero(is_used)
    return frequencies, matrix[bands, frequencies], np.searchsorted(bands, np.arange(BANDS))

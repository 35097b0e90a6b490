"""A copy of any recording that every browser plays: Safari is unsure of Ogg and WebM, and none knows AMR."""

import io
from pathlib import Path

import av

from midrun.media.speech.audio import RATE, decode

BITS_A_SECOND = 32_000


def to_mp3(path: Path) -> bytes:
    """The sound as the speech model gets it. Raises MediaError."""
    out = io.BytesIO()
    with av.open(out, "w", format="mp3") as container:
        stream = container.add_stream("mp3", RATE, layout="mono", bit_rate=BITS_A_SECOND)
        for block in decode(path):
            frame = av.AudioFrame("s16", "mono", len(block) // 2)
            frame.planes[0].update(block)
            frame.sample_rate = RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return out.getvalue()

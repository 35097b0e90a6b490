"""A long note with a short one behind it, for either engine."""

import asyncio

import numpy as np

from midrun.media.speech.audio import RATE
from scripts.bench.speech_clips import Clip, word_error_rate
from tests.speech.sounds import public_clips, samples_of, write


async def errors_in_a_long_note_that_is_passed(transcriber, short_note, folder):
    clips = public_clips("librispeech")[:12]
    samples = np.concatenate([samples_of(clip) for clip in clips])
    path = write(folder / "long", samples, "wav", "pcm_s16le", RATE)
    long, short = (asyncio.create_task(transcriber.transcribe(file)) for file in (path, short_note))
    done, _ = await asyncio.wait([long, short], return_when=asyncio.FIRST_COMPLETED)
    assert done == {short}
    reference = Clip(path, " ".join(clip.text for clip in clips), "en", len(samples) / RATE)
    return word_error_rate([reference], [(await long).text])

"""Hears segments through an OpenAI-compatible transcription service."""

import asyncio
import io
from collections.abc import Sequence
from typing import Any

import openai
from pydantic import BaseModel, ValidationError

from midrun.common.openai_client import open_client
from midrun.common.trouble import Outage, outage_for_status
from midrun.common.work_clock import queued
from midrun.media.errors import MediaError
from midrun.media.speech.audio import RATE
from midrun.media.speech.interface import DEFAULT_MODEL, SpeechOptions
from midrun.media.speech.notes import NOTHING, Heard
from midrun.media.speech.segments import AudioSegment, Voice

DEFAULT_HOSTED_MODEL = "gpt-transcribe"
TIMEOUT_SECONDS = 120
REFUSALS = (400, 403, 413, 415, 422)
"""Statuses that can be about the recording, or as well about the account."""


class Language(BaseModel):
    code: str


class Answer(BaseModel):
    """The part of the answer that we use. The client itself validates nothing."""

    text: str
    languages: list[Language] | None = None


class _Refused(Exception):
    pass


class HostedEngine:
    name = "the hosted service"
    segment_seconds = 300  # under 10 MB as WAV, which every service takes
    parallel = 8

    def __init__(self, options: SpeechOptions) -> None:
        self._options = options
        self._slots = asyncio.Semaphore(2 * self.parallel)  # One long recording leaves room for others.
        self._client = open_client(options.base_url or "", options.api_key, TIMEOUT_SECONDS)
        model = DEFAULT_HOSTED_MODEL if options.model == DEFAULT_MODEL else options.model
        self._fields: dict[str, Any] = {"model": model, "prompt": ", ".join(options.vocabulary) or openai.omit}
        if options.language:
            takes_list = model.startswith(DEFAULT_HOSTED_MODEL)
            self._fields |= {"languages": [options.language]} if takes_list else {"language": options.language}
        if not options.api_key:
            self._fields["extra_headers"] = {"Authorization": openai.omit}

    async def hear(self, voice: Voice, likely: Sequence[str], note_seconds: float) -> Heard:
        if not _worth_sending(voice):
            return NOTHING
        async with queued(self._slots):
            answer = await self._transcribe(await asyncio.to_thread(_as_wav, voice.sound))
        language = answer.languages[0].code if answer.languages else self._options.language
        return Heard(answer.text.strip(), language, doubtful=not voice.clear)

    async def check(self) -> None:
        try:
            await self._post(_as_wav(AudioSegment.silent(1000, RATE)))
        except _Refused as error:
            raise Outage(f"{error}, even for a second of silence", needs_person=True) from None

    async def close(self) -> None:
        await self._client.close()

    async def _transcribe(self, wav: bytes) -> Answer:
        """A recording is blamed only if it is refused twice, and a neutral one passes after each."""
        for _ in range(2):
            try:
                return await self._post(wav)
            except _Refused as error:
                cause = str(error)
            await self.check()
        raise MediaError(cause)

    async def _post(self, wav: bytes) -> Answer:
        # Errors are raised without their text: a service may quote the key back in its answer.
        try:
            create = self._client.audio.transcriptions.with_raw_response.create
            response = await create(file=("note.wav", wav, "audio/wav"), **self._fields)
        except openai.APIStatusError as error:
            status = error.status_code
            cause = f"the speech service {'refused our key' if status == 401 else 'failed'} (HTTP {status})"
            if status in REFUSALS or error.code == "insufficient_quota":
                raise _Refused(cause) from None
            raise outage_for_status(status, cause, error.response.headers.get("retry-after")) from None
        except openai.APIConnectionError:
            raise Outage("the speech service did not answer") from None
        try:
            return Answer.model_validate_json(response.content)
        except ValidationError:
            raise Outage("the speech service sent no transcript") from None


def _worth_sending(voice: Voice) -> bool:
    """A service gives no scores that expose its inventions, so the detector decides alone.

    A lone word is often too short for the detector to become sure, and gets the benefit of the doubt.
    """
    return voice.clear or (float(voice.chances.max()) >= 0.8 and voice.seconds < 3)


def _as_wav(sound: AudioSegment) -> bytes:
    return bytes(sound.export(io.BytesIO(), format="wav").read())

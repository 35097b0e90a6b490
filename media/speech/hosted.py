"""Hears segments through an OpenAI-compatible transcription service."""

import asyncio
import io
from collections.abc import Sequence

import openai
from pydantic import BaseModel, ValidationError

from midrun.common.openai_client import open_client
from midrun.media.errors import MediaError
from midrun.media.speech.interface import DEFAULT_MODEL, SpeechOptions
from midrun.media.speech.notes import NOTHING, Heard
from midrun.media.speech.segments import Voice

DEFAULT_HOSTED_MODEL = "gpt-transcribe"
TIMEOUT_SECONDS = 120
REFUSALS = {
    401: "the speech service refused our key",
    403: "the speech service refused our key",
    404: "the speech service does not know this address or model",
    429: "the speech service is over its limit",
}


class Language(BaseModel):
    code: str


class Answer(BaseModel):
    """The part of the answer that we use. The client itself validates nothing."""

    text: str
    languages: list[Language] | None = None


class HostedEngine:
    segment_seconds = 300  # under 10 MB as WAV, which every service takes
    parallel = 8

    def __init__(self, options: SpeechOptions) -> None:
        self._options = options
        self._slots = asyncio.Semaphore(self.parallel)
        client = open_client(options.base_url or "", options.api_key, TIMEOUT_SECONDS)
        self._client = client.with_options(max_retries=2)
        self._headers = {} if options.api_key else {"Authorization": openai.omit}

    async def hear(self, voice: Voice, likely: Sequence[str], note_seconds: float) -> Heard:
        if not _worth_sending(voice):
            return NOTHING
        options = self._options
        # Errors are raised without their cause: a service may quote the key back in its answer.
        try:
            async with self._slots:
                response = await self._client.audio.transcriptions.with_raw_response.create(
                    file=("note.wav", await asyncio.to_thread(_as_wav, voice), "audio/wav"),
                    model=DEFAULT_HOSTED_MODEL if options.model == DEFAULT_MODEL else options.model,
                    language=options.language or openai.omit,
                    prompt=", ".join(options.vocabulary) or openai.omit,
                    extra_headers=self._headers,
                )
        except openai.APIStatusError as error:
            cause = REFUSALS.get(error.status_code, "the speech service failed")
            raise MediaError(f"{cause} (HTTP {error.status_code})") from None
        except openai.APIConnectionError:
            raise MediaError("the speech service did not answer") from None
        try:
            answer = Answer.model_validate_json(response.content)
        except ValidationError:
            raise MediaError("the speech service sent no transcript") from None
        language = answer.languages[0].code if answer.languages else options.language
        return Heard(answer.text.strip(), language, doubtful=not voice.clear)

    async def close(self) -> None:
        await self._client.close()


def _worth_sending(voice: Voice) -> bool:
    """A service gives no scores that expose its inventions, so the detector decides alone.

    A lone word is often too short for the detector to become sure, and gets the benefit of the doubt.
    """
    return voice.clear or (float(voice.chances.max()) >= 0.8 and voice.seconds < 3)


def _as_wav(voice: Voice) -> bytes:
    return bytes(voice.sound.export(io.BytesIO(), format="wav").read())

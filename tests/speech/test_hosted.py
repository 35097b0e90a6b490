import io
import json
import logging
import threading
import traceback
import wave
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from midrun.common.trouble import Outage
from midrun.media.errors import MediaError
from midrun.media.speech import SpeechOptions
from tests.speech.sounds import quiet, samples_of, write

KEY = "key-for-this-test"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
        fields = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        self.server.requests.append((self.path, self.headers, fields))
        status, answer = self.server.answers.pop(0) if self.server.answers else (200, {"text": " Hello. "})
        if status is None:
            return
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answers = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


async def test_an_oga_note_is_sent_under_the_name_of_its_content(service, transcriber_with, note):
    service.answers = [(200, {"text": " Hello. ", "languages": [{"code": "en"}]})]
    transcript = await transcriber_with(base_url=service.url, api_key=KEY).transcribe(note)
    assert (transcript.text, transcript.language, transcript.doubtful) == ("Hello.", "en", False)
    [(path, headers, fields)] = service.requests
    assert path == "/v1/audio/transcriptions"
    assert headers["Authorization"] == f"Bearer {KEY}"
    assert fields["model"].get_payload() == "gpt-transcribe"
    assert fields["file"].get_filename() == "note.wav"
    with wave.open(io.BytesIO(fields["file"].get_payload(decode=True))) as sent:
        assert sent.getnframes() / sent.getframerate() == pytest.approx(transcript.seconds, abs=0.5)


async def test_settings_reach_the_service(service, transcriber_with, note):
    options = {"model": "ears", "language": "en", "vocabulary": ("Hale", "Milton")}
    await transcriber_with(base_url=service.url, **options).transcribe(note)
    [(_, _, fields)] = service.requests
    sent = [fields[name].get_payload() for name in ("model", "language", "prompt")]
    assert sent == ["ears", "en", "Hale, Milton"]


async def test_nothing_from_the_environment_is_sent(service, transcriber_with, note, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Secret: ambient\nAuthorization: Bearer ambient")
    await transcriber_with(base_url=service.url).transcribe(note)
    [(_, headers, _)] = service.requests
    assert "ambient" not in str(headers)
    assert "Authorization" not in headers


async def test_silence_is_not_sent(service, transcriber_with, tmp_path):
    transcript = await transcriber_with(base_url=service.url).transcribe(write(tmp_path / "note", quiet(3)))
    assert (transcript.text, service.requests) == ("", [])


async def test_a_long_recording_goes_in_pieces(service, transcriber_with, sentence, tmp_path):
    path = write(tmp_path / "long", np.tile(samples_of(sentence), 40), "wav", "pcm_s16le", 16_000)
    assert (await transcriber_with(base_url=service.url).transcribe(path)).text == "Hello. Hello."


async def test_the_default_model_takes_its_language_as_a_list(service, transcriber_with, note):
    await transcriber_with(base_url=service.url, language="en").transcribe(note)
    [(_, _, fields)] = service.requests
    assert (fields["languages[]"].get_payload(), "language" in fields) == ("en", False)


async def test_a_recording_is_blamed_only_if_a_neutral_one_passes(service, transcriber_with, note):
    refused, passed, transcriber = (400, {}), (200, {"text": ""}), transcriber_with(base_url=service.url)
    service.answers = [refused, refused]
    with pytest.raises(Outage) as failure:
        await transcriber.transcribe(note)
    assert failure.value.needs_person
    service.answers = [refused, passed]
    assert (await transcriber.transcribe(note)).text == "Hello."
    service.answers = [refused, passed, refused, passed]
    with pytest.raises(MediaError, match="HTTP 400"):
        await transcriber.transcribe(note)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, {"error": {"message": f"Incorrect key: {KEY}"}}), "refused our key"),
        ((500, {}), r"failed \(HTTP 500\)"),
        ((200, {"error": KEY}), "sent no transcript"),
        ((None, None), "did not answer"),
    ],
)
async def test_failures_name_a_cause_and_never_the_key(service, transcriber_with, note, caplog, answer, cause):
    caplog.set_level(logging.INFO)
    service.answers = [answer] * 3
    with pytest.raises(Outage, match=cause) as failure:
        await transcriber_with(base_url=service.url, api_key=KEY).transcribe(note)
    shown = "".join(traceback.format_exception(failure.value)) + caplog.text + repr(SpeechOptions(api_key=KEY))
    assert KEY not in shown

import wave

import numpy as np
import pytest

from midrun.media.errors import MediaError
from midrun.media.speech import audio
from midrun.media.speech.segments import cut
from tests.speech.sounds import quiet, tone, write

FORMATS = {
    "opus": {},
    "mp3": {"container": "mp3", "codec": "libmp3lame", "rate": 44_100, "layout": "stereo"},
    "m4a": {"container": "ipod", "codec": "aac"},
    "aac": {"container": "adts", "codec": "aac"},
    "wav": {"container": "wav", "codec": "pcm_s24le", "layout": "stereo"},
    "flac": {"container": "flac", "codec": "flac"},
    "webm": {"container": "webm"},
    "video": {"container": "mp4", "codec": "aac", "video": True},
}


def decoded(path):
    return np.frombuffer(b"".join(audio.decode(path)), np.int16)


def pcm(samples):
    return (samples * 32767).astype(np.int16).tobytes()


@pytest.mark.parametrize("name", FORMATS)
def test_formats_are_known_by_content(tmp_path, name):
    path = write(tmp_path / "misnamed.txt", tone(2.5), **FORMATS[name])
    samples = decoded(path)
    assert audio.measure(path) == pytest.approx(2.5, abs=0.15)
    assert len(samples) / audio.RATE == pytest.approx(2.5, abs=0.15)
    pitch = np.abs(np.fft.rfft(samples)).argmax() * audio.RATE / len(samples)
    assert pitch == pytest.approx(440, abs=3)


def test_amr_is_decoded(tmp_path):
    frame = b"\x3c" + bytes(range(31))  # 20 ms at 12.2 kbit/s; PyAV has no encoder to make real ones
    (tmp_path / "note").write_bytes(b"#!AMR\n" + frame * 100)
    assert audio.measure(tmp_path / "note") == pytest.approx(2)
    assert len(decoded(tmp_path / "note")) == 2 * audio.RATE


@pytest.mark.parametrize("content", [b"", b"OggS" + bytes(500), b"just some words\n" * 40])
def test_a_corrupt_file_is_named_so(tmp_path, content):
    (tmp_path / "note").write_bytes(content)
    with pytest.raises(MediaError, match="the audio is corrupt"):
        decoded(tmp_path / "note")


def test_a_missing_file_is_named_so(tmp_path):
    with pytest.raises(MediaError, match="missing"):
        audio.measure(tmp_path / "note")


def test_a_silent_video_is_named_so(tmp_path):
    with pytest.raises(MediaError, match="the video has no sound"):
        audio.measure(write(tmp_path / "video", None, container="mp4", video=True))


def test_a_note_that_was_cut_off_is_decoded_up_to_the_cut(tmp_path):
    path = write(tmp_path / "note", tone(10))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 3 < len(decoded(path)) / audio.RATE < 6


def test_joined_recordings_may_change_rate(tmp_path):
    parts = [write(tmp_path / "part", tone(2), "adts", "aac", rate).read_bytes() for rate in (48_000, 22_050)]
    (tmp_path / "joined").write_bytes(b"".join(parts))
    assert len(decoded(tmp_path / "joined")) / audio.RATE == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile other.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, name, playlist):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "other.mp3", tone(2), **FORMATS["mp3"])
    (tmp_path / name).write_text(playlist)
    with pytest.raises(MediaError, match="corrupt"):
        decoded(tmp_path / name)


def test_a_recording_past_the_limit_is_refused_before_decoding(tmp_path):
    with wave.open(str(tmp_path / "long"), "wb") as file:
        file.setparams((1, 1, 100, 0, "NONE", ""))
        file.writeframes(bytes(100 * 60 * (audio.MAX_MINUTES + 1)))
    with pytest.raises(MediaError, match=f"longer than {audio.MAX_MINUTES} minutes"):
        audio.measure(tmp_path / "long")


def test_the_length_in_a_header_is_not_believed(tmp_path):
    path = write(tmp_path / "note", tone(2), **FORMATS["flac"])
    content = bytearray(path.read_bytes())
    content[22:26] = b"\xff" * 4  # the count of samples: about a day
    path.write_bytes(content)
    assert audio.measure(path) == pytest.approx(2, abs=0.1)


def test_long_sound_is_cut_in_its_pauses_and_none_is_lost():
    sound = np.concatenate([tone(20), quiet(1), tone(17), quiet(1), tone(12)])
    ends = np.cumsum([segment.seconds for segment in cut(map(pcm, np.array_split(sound, 51)), 28)])
    assert len(ends) == 3
    assert 20 < ends[0] < 21
    assert 38 < ends[1] < 39
    assert ends[2] == pytest.approx(51)


def test_cutting_reads_only_a_little_ahead():
    hour = iter([pcm(quiet(1))] * 3600)
    assert next(cut(hour, 28)).voice is None
    assert len(list(hour)) > 3550

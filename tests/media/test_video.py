import io

import av
import pytest
from PIL import Image

from midrun.media.errors import MediaError
from midrun.media.video import MAX_FRAMES, Tracks, read_frames, tracks_of
from tests.media.helpers import CASES, SAMPLES, code_image, opened, page_of, video_bytes


def screen(text: str) -> Image.Image:
    return page_of([text, "", ""], width=320, margin=15)


def test_a_screen_recording_from_a_browser_gives_each_state_once():
    frames = read_frames(CASES / "chromium_screen.webm")
    assert (len(frames.pictures), round(frames.seconds)) == (2, 4)
    assert any(2 < time < 2.8 for time in frames.times)  # An error is on the screen for just that long.


@pytest.mark.parametrize("keyframe_every", [5, 250])
@pytest.mark.parametrize(
    ("format", "codec"), [("mp4", "libx264"), ("mov", "libx265"), ("webm", "libvpx-vp9"), ("avi", "mpeg4")]
)
def test_frames_span_the_video_and_skip_blank_ones(stored, format, codec, keyframe_every):
    images = [screen(text) for text in ["", "Cart", "Paying now", "Error E-4417"] for _ in range(20)]
    frames = read_frames(stored(video_bytes(images, format, codec, keyframe_every)))
    assert [int((time + 0.1) // 4) for time in frames.times] == [1, 2, 3]
    assert round(frames.seconds) == 16


def test_a_busy_video_is_kept_to_a_few_frames(stored):
    images = [screen("#" * count) for count in range(1, 20)]
    assert len(read_frames(stored(video_bytes(images))).pictures) == MAX_FRAMES


def test_a_phone_video_is_turned_upright_and_its_code_is_read(stored):
    image = Image.new("RGB", (320, 180), "white")
    image.paste("red", (0, 0, 40, 180))
    image.paste(code_image("RT-5521"), (100, 20))
    frames = read_frames(stored(video_bytes([image] * 3, rotation=-90)))
    upright = opened(frames.pictures[0])
    assert (upright.size, upright.getpixel((90, 10))[1] < 50) == ((180, 320), True)
    assert frames.codes == ("QR Code: RT-5521",)


def test_a_song_with_a_cover_is_no_video(stored):
    with av.open(buffer := io.BytesIO(), "w", format="mp3") as output, av.open(SAMPLES / "returns.ogg") as source:
        sound, cover = output.add_stream("mp3", 48_000), output.add_stream("png", width=320, height=180)
        cover.pix_fmt = "rgb24"
        output.mux([*cover.encode(av.VideoFrame.from_image(screen("Cover"))), *cover.encode(None)])
        for frame in source.decode(audio=0):
            output.mux(sound.encode(frame))
    assert tracks_of(stored(buffer.getvalue())) == Tracks(has_picture=False, has_sound=True)


def test_a_video_without_a_frame_that_decodes(stored):
    data = video_bytes([screen("Cart")] * 3)
    start, end = data.index(b"mdat") + 4, data.index(b"moov") - 4
    with pytest.raises(MediaError, match="the video is damaged"):
        read_frames(stored(data[:start] + bytes(end - start) + data[end:]))

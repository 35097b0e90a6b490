"""Times one customer's photo and voice note on a quiet server, and behind one noisy sender."""

import asyncio
import itertools
import random
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import fpdf
import numpy as np

from midrun.media.speech.audio import decode
from scripts.stage import open_stage, parser, print_table
from tests.processes import MEDIA
from tests.speech.sounds import write

TRIES = 9
_numbers = itertools.count()


def unique(name: str) -> bytes:
    """With bytes after its end, so that no cache knows it."""
    return bytes((MEDIA / name).read_bytes()) + str(next(_numbers)).encode()


def vector_heavy_pdf() -> bytes:
    """A small file that takes many seconds to draw."""
    pdf, draw = fpdf.FPDF(), random.Random(next(_numbers))
    for _ in range(10):
        pdf.add_page()
        corner = draw.uniform(0, 5)
        for _ in range(3000):
            pdf.ellipse(corner, corner, 200, 280, "F")
    return bytes(pdf.output())


async def post(server: Any, sender: str, session: str, data: bytes) -> None:
    response = await server.http.post("/v1/messages", data={"session": session, "from": sender}, files={"file": data})
    assert response.status_code == 202, response.text


async def seconds_until_answered(server: Any, name: str) -> float:
    session, began = f"calm-{next(_numbers)}", time.monotonic()
    await post(server, "calm", session, unique(name))
    await server.replies(1, session)
    return time.monotonic() - began


async def measure(noise: Callable[[Any], list[bytes]] | None, postgres: bool) -> list[float]:
    """Medians for the photo and the note, on a server of their own."""
    async with open_stage(postgres) as stage:
        server = await stage.start()
        await asyncio.gather(*(seconds_until_answered(server, "correction.ogg") for _ in range(3)))  # Loads the model.
        for data in noise(stage.folder) if noise else []:
            await post(server, "noisy", "noisy", data)
        await asyncio.sleep(1)
        notes = [await seconds_until_answered(server, "correction.ogg") for _ in range(TRIES)]
        photos = [await seconds_until_answered(server, "order-1042.png") for _ in range(TRIES)]
        if noise:
            messages = (await server.http.get("/v1/sessions/noisy/messages?limit=500")).json()["messages"]
            assert any(each["state"] == "pending" for each in messages), "the noise ended before the measurement did"
        return [median(photos), median(notes)]


def long_notes(folder: Any) -> list[bytes]:
    sentence = np.frombuffer(b"".join(decode(MEDIA / "correction.ogg")), np.int16).astype(np.float32) / 32768
    return [write(folder / "long.ogg", np.tile(sentence, 60 + number)).read_bytes() for number in range(4)]


async def main(postgres: bool) -> None:
    noises: dict[str, Callable[[Any], list[bytes]]] = {
        "Notes of five minutes": long_notes,
        "200 short notes": lambda _: [unique("correction.ogg") for _ in range(200)],
        # Last, since the processes that draw them outlive the killed server by up to a minute.
        "Vector-heavy PDFs": lambda _: [vector_heavy_pdf() for _ in range(8)],
    }
    quiet = await measure(None, postgres)
    rows = [["Nothing", *(f"{seconds:.2f} s" for seconds in quiet)]]
    for name, noise in noises.items():
        noisy = await measure(noise, postgres)
        rows.append([name, *(f"{each:.2f} s, {each / base:.1f}x" for each, base in zip(noisy, quiet, strict=True))])
    print_table(["Another sender has posted", "A screenshot is answered in", "A note of 5 s is answered in"], rows)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--postgres", action="store_true")
    asyncio.run(main(**vars(options.parse_args())))

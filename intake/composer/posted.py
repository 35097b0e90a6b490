"""What the composer posts, as the items of one message."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import HTTPException
from pydantic import BaseModel, ConfigDict, Field

from midrun.intake.channel import Incoming
from midrun.intake.payloads import command_in
from midrun.intake.session_keys import Origin
from midrun.intake.web import TEXT_CHARS, with_files
from midrun.memory.values import Attachment, Item, Press

Number = Annotated[int, Field(ge=0, lt=2**62)]


class Posted(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str = Field(pattern=r"^[0-9A-Za-z_-]{1,64}$")
    """The browser's own, so that what it tries again is taken once."""
    text: str = Field("", max_length=TEXT_CHARS)
    reply_to: Number | None = None
    """The number of the reply that it quotes."""
    pressed: Number | None = None
    """The id of the reply whose button it presses."""
    choice: Number = 0

    @property
    def typed(self) -> str:
        """A form turns each line break into two characters."""
        return self.text.replace("\r\n", "\n").strip()

    def arrivals(
        self, files: Sequence[Attachment], origin: Origin, title: str, context: dict[str, Any]
    ) -> list[Incoming]:
        press = None if self.pressed is None else Press(self.pressed, self.choice)
        if not (files or press or self.typed):
            raise HTTPException(422, "Give text, a file, or both.")
        item = Item(
            self.id,
            origin.chat,
            self.typed,
            sender=origin.sender,
            command=None if files or press else command_in(self.typed),
            reply_to=None if self.reply_to is None else str(self.reply_to),
            title=title,
            press=press,
            context=context,
        )
        return [Incoming(origin, each) for each in with_files(item, files)]

"""Which session an item belongs to."""

from dataclasses import dataclass

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from midrun.memory.values import Mode, Sender

KEY_CHARS = 256


class BadKey(ValueError):
    pass


@dataclass(frozen=True)
class Origin:
    """Where a message comes from."""

    chat: str
    sender: Sender
    topic: str = ""
    is_group: bool = False
    mode: Mode = "live"
    session: str | None = None
    """The session's key, where the channel fixes it and no template applies."""
    alias: str | None = None
    """Another id of a private chat, such as a phone number. `allow` can name it, and a session under it follows."""


class KeyTemplate:
    """Without a template, the key is the chat with its topic."""

    def __init__(self, template: str | None = None) -> None:
        try:
            sandbox = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
            self._template = None if template is None else sandbox.from_string(template)
        except TemplateError as error:
            raise BadKey(f"the session key is not a valid template: {error}") from None
        self.render("channel", Origin("1", Sender("2", "Name", "en"), "3"))

    def render(self, channel: str, origin: Origin) -> str:
        if self._template is None:
            return f"{origin.chat}:{origin.topic}" if origin.topic else origin.chat
        chat = {"id": origin.chat, "topic": origin.topic, "is_group": origin.is_group}
        # What is not known stays undefined: "user-{{ sender.id }}" must not become one session for all.
        sender = {name: value for name, value in vars(origin.sender).items() if value}
        try:
            key = self._template.render(channel=channel, chat=chat, sender=sender).strip()
        except Exception as error:
            raise BadKey(f"the session key cannot be rendered: {error}") from None
        if not key or len(key) > KEY_CHARS:
            raise BadKey(f"the session key renders {'too long' if key else 'empty'}")
        # A group's key begins with its chat, so that private history cannot surface there.
        return key if not origin.is_group or key.partition(":")[0] == origin.chat else f"{origin.chat}:{key}"

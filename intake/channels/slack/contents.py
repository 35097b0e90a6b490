"""What a message holds: its text without Slack's escapes, its files, and any message that it shares."""

import re
from typing import Any

from midrun.intake.channels.slack.directory import Directory
from midrun.intake.payloads import kind_of
from midrun.memory.values import Attachment

MENTION = re.compile(r"<[@#]([UWCG][A-Z0-9_]+)(?:\|[^<>]*)?>")

_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_ESCAPES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}


def plain(text: str, me: str, directory: Directory) -> str:
    """The mention that opens a message only says whom it is for."""

    def spelled(token: re.Match[str]) -> str:
        target, label = token.groups()
        if target[0] in "@#":
            return target[0] + (label or directory.name(target[1:]) or target[1:])
        if target[0] == "!":
            return label or f"@{target[1:]}"
        is_bare = not label or target.rstrip("/").endswith(label.rstrip("/"))
        return label or target if is_bare else f"{label} ({target})"

    rest = re.sub(rf"^\s*<@{re.escape(me)}(\|[^<>]*)?>[\s,:]*", "", text)
    return re.sub("|".join(_ESCAPES), lambda escape: _ESCAPES[escape[0]], _TOKEN.sub(spelled, rest or text)).strip()


def files_of(message: dict[str, Any]) -> list[Attachment]:
    return [_attachment(file) for file in message.get("files") or [] if file.get("mode") != "tombstone"]


def shared_in(message: dict[str, Any]) -> list[dict[str, Any]]:
    """Messages that it forwards or links to."""
    return [each for each in message.get("attachments") or [] if each.get("is_share") or each.get("is_msg_unfurl")]


def _attachment(file: dict[str, Any]) -> Attachment:
    # A file from another organization comes without its address, which is then asked for by its id.
    source = file.get("url_private_download") or file.get("url_private") or file["id"]
    kind = "voice" if file.get("subtype") == "slack_audio" else kind_of(file.get("mimetype") or "")
    return Attachment(file["id"], source, file.get("name") or "", kind, file.get("size"))

"""A reply as Slack messages: text in its markup, files, and buttons under the last of the text."""

from collections.abc import Awaitable
from functools import partial
from html import escape
from typing import Any

from slack_sdk.web.async_slack_response import AsyncSlackResponse

from midrun.intake.channel import Outgoing, OutgoingFile, Part, Refused, Unanswered, Uncertain
from midrun.intake.channels.slack.api import Api
from midrun.intake.file_hosts import FileHosts
from midrun.intake.marked_text import Dialect
from midrun.intake.payloads import button_value
from midrun.media.errors import MediaError
from midrun.memory.file_store import chunks_of
from midrun.memory.outbox import Reply

TEXT_UNITS, SECTION_UNITS = 4000, 3000
BUTTONS, BUTTON_CHARS = 25, 75

# Escaped, no words of a model's or a customer's can ping a channel.
_escaped = partial(escape, quote=False)
_DIALECT = Dialect(lambda url: (f"<{_escaped(url).replace('|', '%7C')}|", ">"), _escaped)


def reply_parts(api: Api, hosts: FileHosts, outgoing: Outgoing) -> list[Part]:
    reply, body = outgoing.reply, outgoing.reply.body
    texts = _DIALECT.messages(
        body.text, TEXT_UNITS, markdown=body.is_markdown, last_units=SECTION_UNITS if body.buttons else None
    )
    posts: list[dict[str, Any]] = [{"text": text, "mrkdwn": body.is_markdown} for text in texts]
    question = [_question(posts.pop() if posts else {}, reply)] if body.buttons else []
    return [
        *(partial(_post, api, reply.address, post) for post in posts),
        *(partial(_share, api, hosts, reply.address, file) for file in outgoing.files),
        *(partial(_post, api, reply.address, post) for post in question),
    ]


def with_choice_made(payload: dict[str, Any]) -> dict[str, Any]:
    """The question of a press, with the choice in place of its buttons. A press leaves no trace by itself."""
    asked, label = payload["message"], payload["actions"][0]["text"]["text"]
    choice = {"type": "mrkdwn", "text": f"<@{payload['user']['id']}>: {_escaped(label)}", "verbatim": True}
    blocks = [block for block in asked["blocks"] if block["type"] != "actions"]
    return {
        "channel": payload["container"]["channel_id"],
        "ts": asked["ts"],
        "text": asked["text"],
        "blocks": [*blocks, {"type": "context", "elements": [choice]}],
    }


def _question(post: dict[str, Any], reply: Reply) -> dict[str, Any]:
    buttons = [
        {
            "type": "button",
            "text": {"type": "plain_text", "text": label},
            "action_id": f"choice-{at}",
            "value": button_value(reply.id, at),
        }
        for at, label in enumerate(reply.body.buttons)
    ]
    actions = {"type": "actions", "elements": buttons}
    if not post:
        return {"text": _escaped(" / ".join(reply.body.buttons)), "blocks": [actions]}
    # Without `verbatim`, Slack would make a ping of "@here".
    style = {"type": "mrkdwn", "verbatim": True} if post["mrkdwn"] else {"type": "plain_text"}
    return post | {"blocks": [{"type": "section", "text": {"text": post["text"], **style}}, actions]}


async def _post(api: Api, address: str, post: dict[str, Any]) -> str:
    chat, _, thread = address.partition(":")
    # Fetching a preview would send whatever a URL holds to its host.
    fields = post | {"unfurl_links": False, "unfurl_media": False} | ({"thread_ts": thread} if thread else {})
    return f"{chat}:{(await _sent(api.post('chat.postMessage', channel=chat, **fields)))['ts']}"


async def _share(api: Api, hosts: FileHosts, address: str, file: OutgoingFile) -> None:
    """Slack does not say which message the file became."""
    chat, _, thread = address.partition(":")
    size = file.path.stat().st_size
    place = await api.get("files.getUploadURLExternal", filename=file.name, length=size)
    try:
        await hosts.upload(str(place["upload_url"]), chunks_of(file.path), size)
    except MediaError as error:
        raise Refused(str(error)) from None
    files = [{"id": place["file_id"], "title": file.name}]
    await _sent(api.post("files.completeUploadExternal", files=files, channel_id=chat, thread_ts=thread or None))


async def _sent(request: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    try:
        return await request
    except Unanswered as error:
        raise Uncertain(str(error)) from None

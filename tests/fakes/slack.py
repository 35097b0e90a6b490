"""Slack: its Web API, files, Socket Mode and Events API. At worst, as here, an event without a socket is lost."""

import hashlib
import hmac
import itertools
import json
import re
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache
from urllib.parse import urlencode

from aiohttp import web

from midrun.intake.channels.slack.checks import MANIFEST
from tests.fakes.server import SHARED
from tests.fakes.webhook_caller import WebhookCaller, units, until_taken

BOT_TOKEN = "xoxb-fake-token-that-must-never-be-logged"
APP_TOKEN = "xapp-fake-token-that-must-never-be-logged"
SECRET = "fake-signing-secret-that-must-never-be-logged"
ME = "UBOT"
PAGE = 50

_SCOPES = {
    "chat": "chat:write",
    "assistant": "chat:write",
    "files.info": "files:read",
    "files": "files:write",
    "users.info": "users:read",
    "users.conversations": "im:read",
    "conversations.info": "channels:read",
    "conversations": "im:history",
}
_TAKE_JSON = {"auth.test", "apps.connections.open", "chat.postMessage", "chat.update"}
_TAKE_JSON |= {"assistant.threads.setStatus", "files.completeUploadExternal"}


class Refusal(Exception):
    def __init__(self, error, status=200, retry_after=None, **fields):
        self.response = web.json_response({"ok": False, "error": error, **fields}, status=status)
        if retry_after:
            self.response.headers["Retry-After"] = str(retry_after)


@cache
def _arguments(method):
    path = SHARED / "data/channels/slack/api-ref" / f"{method}.json"
    return json.loads(path.read_text())["args"] if path.exists() else None


def buttons_of(message):
    return [each for block in message.get("blocks", []) if block["type"] == "actions" for each in block["elements"]]


class FakeSlack(WebhookCaller):
    def __init__(self):
        super().__init__()
        self.sent = []
        self.requests = []
        self.downloads = []
        self.history = defaultdict(list)
        self.scopes = json.loads(MANIFEST.read_text())["oauth_config"]["scopes"]["bot"]
        self.archived, self.admins = set(), set()
        self.sockets = []
        self.unacknowledged = set()
        self._ids = itertools.count(1)
        self._last_ts = 0
        self._files, self._tickets = {}, set()
        self._send_times = defaultdict(list)

    def settings(self, by_socket=True):
        way_in = {"app_token": APP_TOKEN} if by_socket else {"signing_secret": SECRET}
        return {"bot_token": BOT_TOKEN, "api_url": self.url, "allow": ["*"], **way_in}

    def message(self, user=1, text="", channel=None, **fields):
        """A member writes, by default to the app itself. Returns the event, which is not yet delivered."""
        message = {"type": "message", "user": f"U{user}", "text": text, "ts": self._ts(), **fields}
        message |= {"subtype": "file_share"} if "files" in fields else {}
        self.history[channel := channel or f"D{user}"].append(message)
        return message | {"channel": channel, "channel_type": "im" if channel[0] == "D" else "channel"}

    def edit(self, event, text):
        [stored] = [each for each in self.history[event["channel"]] if each["ts"] == event["ts"]]
        before, now = dict(stored), self._ts()
        stored |= {"text": text, "edited": {"ts": f"{now[:-7]}.000000"}}
        change = {"subtype": "message_changed", "message": dict(stored), "previous_message": before}
        return {"type": "message", "channel": event["channel"], "ts": now, "event_ts": now, **change}

    def delete(self, event):
        change = {"subtype": "message_deleted", "deleted_ts": event["ts"], "previous_message": event}
        return {"type": "message", "channel": event["channel"], "ts": (now := self._ts()), "event_ts": now, **change}

    def file(self, data, name="file.bin", **fields):
        file_id = f"F{next(self._ids)}"
        about = {"id": file_id, "name": name, "size": len(data), "url_private_download": f"{self.url}/files/{file_id}"}
        self._files[file_id] = about | fields | {"data": data}
        return about | fields

    async def write(self, user=1, text="", channel=None, **fields):
        await self.deliver(event := self.message(user, text, channel, **fields))
        if f"<@{ME}>" in text and channel:
            await self.deliver(
                {key: value for key, value in event.items() if key != "channel_type"} | {"type": "app_mention"}
            )
        return event

    async def press(self, sent, label, user=1):
        [button] = [each for each in buttons_of(sent) if each["text"]["text"] == label]
        where = {"type": "message", "message_ts": sent["ts"], "channel_id": sent["channel"]}
        where |= {"thread_ts": sent["thread_ts"]} if "thread_ts" in sent else {}
        payload = {"type": "block_actions", "user": {"id": f"U{user}"}, "channel": {"id": sent["channel"]}}
        await self._hand_over(
            payload | {"container": where, "message": sent, "actions": [button | {"action_ts": self._ts()}]}
        )

    async def deliver(self, event):
        """Until midrun has acknowledged it."""
        await self._hand_over(self._wrapped(event))

    async def emit(self, event):
        """Once, to whatever socket is open."""
        return await self._emit(self._wrapped(event))

    async def post(self, payload, secret=SECRET, ago=0):
        is_form = payload["type"] == "block_actions"
        body = (urlencode({"payload": json.dumps(payload)}) if is_form else json.dumps(payload)).encode()
        moment = str(int(time.time() - ago))
        signature = hmac.new(secret.encode(), f"v0:{moment}:".encode() + body, hashlib.sha256).hexdigest()
        kind = "application/x-www-form-urlencoded" if is_form else "application/json"
        headers = {"X-Slack-Request-Timestamp": moment, "X-Slack-Signature": f"v0={signature}", "Content-Type": kind}
        return await self.call_webhook(body, headers)

    def texts(self, channel="D1"):
        return [each["text"] for each in self.sent if each["channel"] == channel]

    async def replies(self, count, channel="D1"):
        await self.until(lambda: len(self.texts(channel)) >= count)
        return self.texts(channel)

    def calls(self, method):
        return [params for name, params in self.requests if name == method]

    async def handle(self, request):
        if self.trouble and (response := await self.trouble(request)) is not None:
            return response
        kind, _, name = request.path[1:].partition("/")
        try:
            return await {"api": self._api, "files": self._download, "upload": self._upload, "link": self._socket}[
                kind
            ](request, name)
        except Refusal as refusal:
            return refusal.response
        finally:
            self.notify()

    def _ts(self):
        self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000)
        return f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06}"

    def _wrapped(self, event):
        return {"type": "event_callback", "team_id": "T1", "event_id": f"Ev{next(self._ids)}", "event": event}

    async def _hand_over(self, payload):
        if self.webhook:
            await until_taken(lambda: self.post(payload))
            return
        while True:
            socket = (await self.until(lambda: self.sockets))[-1]
            envelope = await self._emit(payload)
            await self.until(lambda s=socket, e=envelope: e not in self.unacknowledged or s not in self.sockets)
            if envelope not in self.unacknowledged:
                return

    async def _emit(self, payload):
        self.unacknowledged.add(envelope := f"envelope-{next(self._ids)}")
        kind = "interactive" if payload["type"] == "block_actions" else "events_api"
        for socket in self.sockets[-1:]:
            with suppress(ConnectionError):
                await socket.send_json({"type": kind, "envelope_id": envelope, "payload": payload})
        return envelope

    async def _socket(self, request, ticket):
        if ticket not in self._tickets:
            return web.Response(status=401)
        self._tickets.remove(ticket)
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"type": "hello", "num_connections": len(self.sockets) + 1})
        self.sockets.append(socket)
        self.notify()
        try:
            async for frame in socket:
                if frame.type is web.WSMsgType.TEXT:
                    self.unacknowledged.discard(frame.json()["envelope_id"])
                    self.notify()
        finally:
            self.sockets.remove(socket)
        return socket

    async def _download(self, request, file_id):
        self.downloads.append(file_id)
        self.notify()
        await self.hook(self.before, "download", file_id)
        if request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}" or "files:read" not in self.scopes:
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        return web.Response(body=self._files[file_id]["data"]) if file_id in self._files else web.Response(status=404)

    async def _upload(self, request, file_id):
        self._files[file_id]["data"] = await request.read()
        return web.Response(text="OK")

    async def _api(self, request, method):
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        if request.headers.get("Authorization") != f"Bearer {token}":
            raise Refusal("invalid_auth")
        self._require("token" not in request.query, "a token is in the URL")
        scope = _SCOPES.get(method) or _SCOPES.get(method.partition(".")[0])
        if scope and scope not in self.scopes:
            raise Refusal("missing_scope", needed=scope)
        is_json = request.content_type == "application/json" and request.can_read_body
        self._require(method in _TAKE_JSON or not is_json, f"{method} takes no JSON")
        params = dict(request.query) | (await request.json() if is_json else dict(await request.post()))
        if spec := _arguments(method):
            is_sound = set(spec["required"]) - {"token"} <= params.keys() <= spec["properties"].keys()
            self._require(is_sound, f"{method} has wrong arguments: {sorted(params)}")
        self.requests.append((method, params))
        self.notify()
        await self.hook(self.before, method, params)
        result = getattr(self, "_" + method.replace(".", "_"))(**params)
        await self.hook(self.after, method, params)
        return web.json_response({"ok": True, **result}, headers={"X-OAuth-Scopes": ",".join(self.scopes)})

    def _auth_test(self):
        return {"user_id": ME, "bot_id": "BBOT", "user": "assistant", "team": "Tea Shop"}

    def _apps_connections_open(self):
        self._tickets.add(ticket := f"ticket-{next(self._ids)}")
        return {"url": f"ws{self.url[4:]}/link/{ticket}"}

    def _users_info(self, user, **_):
        return {
            "user": {"id": user, "real_name": f"User{user[1:]}", "locale": "en-US", "is_admin": user in self.admins}
        }

    def _users_conversations(self, cursor="0", **_):
        return self._page("channels", [{"id": each} for each in self.history], cursor)

    def _conversations_info(self, channel, **_):
        if channel in self.archived:
            raise Refusal("channel_not_found")
        return {"channel": {"id": channel, "name": "support", "is_member": True}}

    def _conversations_history(self, channel, oldest="0", cursor="0", **_):
        roots = {each["ts"]: dict(each) for each in self.history[channel] if "thread_ts" not in each}
        for reply in self.history[channel]:
            if root := roots.get(reply.get("thread_ts")):
                root |= {"thread_ts": root["ts"], "latest_reply": reply["ts"]}
        return self._page(
            "messages", [each for each in reversed(roots.values()) if float(each["ts"]) > float(oldest)], cursor
        )

    def _conversations_replies(self, channel, ts, cursor="0", **_):
        return self._page(
            "messages", [each for each in self.history[channel] if ts in (each["ts"], each.get("thread_ts"))], cursor
        )

    def _page(self, key, found, cursor):
        end = int(cursor) + PAGE
        return {key: found[int(cursor) : end], "response_metadata": {"next_cursor": str(end) if found[end:] else ""}}

    def _files_info(self, file):
        if file not in self._files:
            raise Refusal("file_not_found")
        return {"file": {key: value for key, value in self._files[file].items() if key != "data"}}

    def _files_getUploadURLExternal(self, filename, length):
        file_id = self.file(b"", filename, size=int(length))["id"]
        return {"file_id": file_id, "upload_url": f"{self.url}/upload/{file_id}"}

    def _files_completeUploadExternal(self, files, channel_id, **thread):
        file = self._files[files[0]["id"]]
        self._require(len(file["data"]) == file["size"], "the upload is not as long as was said")
        self._publish(channel_id, text="", files=[self._files_info(file["id"])["file"]], **thread)["data"] = file[
            "data"
        ]
        return {"files": files}

    def _chat_postMessage(self, channel, **fields):
        self._check(fields)
        self._require(fields.get("unfurl_links") is fields.get("unfurl_media") is False, "links would be fetched")
        return {"channel": channel, "ts": self._publish(channel, **fields)["ts"]}

    def _chat_update(self, channel, ts, **fields):
        self._check(fields)
        return {"channel": channel, "ts": ts}

    def _assistant_threads_setStatus(self, **_):
        return {}

    def _check(self, fields):
        require, text = self._require, fields.get("text", "")
        require(text.strip() and units(text) <= 4000, "the text is empty or too long")
        require(not re.search(r"<[!@#]|&(?!amp;|lt;|gt;)", text), "the text is not escaped")
        for section in (block["text"] for block in fields.get("blocks", []) if block["type"] == "section"):
            require(0 < units(section["text"]) <= 3000, "a section is empty or too long")
        buttons = buttons_of(fields)
        require(len({each["action_id"] for each in buttons}) == len(buttons) <= 25, "too many buttons, or equal ones")
        require(all(len(each["text"]["text"]) <= 75 and len(each["value"]) <= 2000 for each in buttons), "too long")

    def _publish(self, channel, **fields):
        if channel in self.archived:
            raise Refusal("is_archived")
        times, now = self._send_times[channel], time.monotonic()
        if len(times) >= 4 and now - times[-4] < 2.5:
            self.rate_limited += 1
            raise Refusal("ratelimited", 429, 1)
        times.append(now)
        message = {"type": "message", "user": ME, "bot_id": "BBOT", "ts": self._ts(), **fields}
        self.history[channel].append(message)
        self.sent.append(sent := message | {"channel": channel, "at": now})
        echo = self._wrapped(message | {"channel": channel})  # The app hears its own posts.
        self.later(self.post(echo) if self.webhook else self._emit(echo))
        return sent

    def _require(self, condition, problem):
        if not condition:
            self.violations.append(problem)
            raise Refusal("invalid_arguments")

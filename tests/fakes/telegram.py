"""A Bot API server. It confirms updates, limits rates and refuses requests as Telegram does."""

import io
import itertools
import json
import re
import time
from collections import defaultdict
from contextlib import suppress

import aiohttp
import PIL.Image
from aiohttp import web

from tests.fakes.server import Server, spec

TOKEN = "700100:fake-token-that-must-never-be-logged"
ME = {"id": 700100, "is_bot": True, "first_name": "Shop", "username": "shop_bot"}
FILE_LIMIT = 20 << 20
OWNER = 900

_TYPES = {"Integer": int, "String": str, "Boolean": bool, "Float": int | float}
_ECHOED = ("text", "reply_markup", "message_thread_id", "business_connection_id")
_ASKED_FOR = {
    "callback_query",
    "business_connection",
    "business_message",
    "edited_business_message",
    "deleted_business_messages",
}


class Refusal(Exception):
    def __init__(self, code, description, **parameters):
        self.body = {"ok": False, "error_code": code, "description": description, "parameters": parameters}


def units(text):
    return len(text.encode("utf-16-le")) // 2


def person(user):
    return {"id": user, "is_bot": False, "first_name": f"User{user}"}


def connection_id(owner):
    return f"d-Conn_{owner}"


def group(chat_id=-100500, **fields):
    return {"id": chat_id, "type": "supergroup", "title": "Tea club", **fields}


def mention(text, field="text"):
    """A message's fields for a text that begins by mentioning the bot."""
    entities = [{"type": "mention", "offset": 0, "length": len(ME["username"]) + 1}]
    return {field: f"@{ME['username']} {text}", "entities" if field == "text" else "caption_entities": entities}


class FakeTelegram(Server):
    def __init__(self, token=TOKEN):
        super().__init__()
        self.token = token
        self.unconfirmed = []
        self.requests = []
        self.sent = []
        self.downloads = []
        self.rate_limited = 0
        self.blocked = set()
        self.migrated = {}
        self.direct_chats = set()
        self.admins = set()
        self.webhook = None
        self.menus = {}
        """By language."""
        self.connections = {}
        self.answered_presses = []
        self.before = {}
        """By method, or "download": an async hook that may wait, or raise Refusal."""
        self.after = {}
        """By method: an async hook that runs once the request has taken effect."""
        self.lose_responses = lambda params: False
        self.trouble = None
        """An async function of the raw request that can answer in Telegram's place, as a proxy does."""
        self.local_folder = None
        """Makes it a server in local mode, which gives paths and serves no files."""
        self.update_ids = itertools.count(1000)
        self._message_ids = itertools.count(1)
        self._files = {}
        self._send_times = defaultdict(list)
        self._poller = None
        self._presses = set()
        self._heard_at = {}

    def write(self, user=1, text=None, chat=None, language="en", **fields):
        """A user sends a message. Returns it, for edits and replies."""
        message = {
            "message_id": next(self._message_ids),
            "date": int(time.time()),
            "from": person(user) | {"language_code": language},
            "chat": chat or {"id": user, "type": "private"},
            **({"text": text} if text else {}),
            **fields,
        }
        self.push({"message": message})
        return message

    def edit(self, message, **fields):
        self.push({"edited_message": {**message, "edit_date": int(time.time()), **fields}})

    def press(self, sent, label, user=None, **changes):
        """A user presses a button of a message that the bot sent."""
        [data] = [
            b["callback_data"] for row in sent["reply_markup"]["inline_keyboard"] for b in row if b["text"] == label
        ]
        self._presses.add(press := f"press{next(self._message_ids)}")
        query = {"id": press, "from": person(user or sent["chat_id"]), "chat_instance": "1", "data": data}
        self.push({"callback_query": query | {"message": sent["message"]} | changes})

    def connect(self, owner=OWNER, can_reply=True, is_enabled=True, announced=True):
        """A business account connects the bot, or changes its rights."""
        connection = self.connections[connection_id(owner)] = {
            "id": connection_id(owner),
            "user": person(owner),
            "user_chat_id": owner,
            "date": int(time.time()),
            "rights": {"can_reply": True} if can_reply else {},
            "is_enabled": is_enabled,
        }
        if announced:
            self.push({"business_connection": connection})

    def write_to_business(self, user=1, text=None, customer=None, owner=OWNER, **fields):
        """A message in a business account's chat with `customer`: the customer's own, or the owner's."""
        customer = customer or user
        message = {
            "message_id": next(self._message_ids),
            "date": int(time.time()),
            "business_connection_id": connection_id(owner),
            "from": person(user),
            "chat": {"id": customer, "type": "private", "first_name": f"User{customer}"},
            **({"text": text} if text else {}),
            **fields,
        }
        if user == customer:
            self._heard_at[connection_id(owner), customer] = message["date"]
        self.push({"business_message": message})
        return message

    def push(self, update):
        self.unconfirmed.append({"update_id": next(self.update_ids), **update})
        self.notify()

    def file(self, data, **fields):
        file_id = f"file{len(self._files)}"
        self._files[file_id] = data
        return {"file_id": file_id, "file_unique_id": f"unique-{file_id}", "file_size": len(data), **fields}

    def photo(self, data):
        return [self.file(data, width=1280, height=960), self.file(b"a thumbnail", width=90, height=68)]

    def texts(self, chat=1):
        return [message.get("text") for message in self.sent if message["chat_id"] == chat]

    async def replies(self, count, chat=1):
        await self.until(lambda: len(self.texts(chat)) >= count)
        return self.texts(chat)

    async def confirmed(self):
        await self.until(lambda: not self.unconfirmed)

    async def post_to_webhook(self, secret=None):
        """Deliver the oldest update, as Telegram would. Returns the status."""
        headers = {"X-Telegram-Bot-Api-Secret-Token": secret or self.webhook["secret_token"]}
        async with aiohttp.request("POST", self.webhook["url"], json=self.unconfirmed[0], headers=headers) as response:
            if response.ok:
                self.unconfirmed.pop(0)
            return response.status

    async def handle(self, request):
        if self.trouble and (response := await self.trouble(request)) is not None:
            return response
        try:
            if request.path.replace("%3A", ":").startswith(f"/file/bot{self.token}/"):
                return await self._download(request.path.rpartition("/")[2])
            token, _, method = request.path.removeprefix("/bot").partition("/")
            if token != self.token:
                raise Refusal(401, "Unauthorized")
            params = self._checked(method, await request.post())
            self.requests.append((method, params))
            self.notify()
            if method in self.before:
                await self.before[method](params)
            result = await getattr(self, f"_{method}")(**params)
            self.notify()
            if method in self.after:
                await self.after[method](params)
            if method == "sendMessage" and self.lose_responses(params):
                request.transport.abort()
            return web.json_response({"ok": True, "result": result})
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.body["error_code"])

    def _checked(self, method, form):
        params = {}
        for name, value in form.items():
            params[name] = value
            if isinstance(value, web.FileField):
                params[name] = {"name": value.filename, "data": value.file.read()}
            elif name not in ("text", "caption", "secret_token", "callback_query_id"):
                with suppress(ValueError):
                    params[name] = json.loads(value)
        api = spec("telegram-bot-api.json")
        if api and (problem := _mismatch(api, api["methods"][method], params)):
            self._violate(f"{method}: {problem}")
        return params

    def _violate(self, problem):
        self.violations.append(problem)
        raise Refusal(400, f"Bad Request: {problem}")

    async def _download(self, file_id):
        self.downloads.append(file_id)
        self.notify()
        if "download" in self.before:
            await self.before["download"](file_id)
        if self.local_folder:
            raise Refusal(404, "Not Found")
        return web.Response(body=self._files[file_id])

    async def _getMe(self):
        return {**ME, "id": int(self.token.partition(":")[0]), "can_connect_to_business": bool(self.connections)}

    async def _getUpdates(self, offset=0, timeout=0, allowed_updates=None, **_):
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        if offset < 0:
            self._violate("a negative offset discards the backlog")
        if self.unconfirmed and offset <= self.unconfirmed[-1]["update_id"] + 10:  # A far-off offset confirms nothing.
            self.unconfirmed = [update for update in self.unconfirmed if update["update_id"] >= offset]
        if allowed_updates:
            unwanted = _ASKED_FOR.difference(allowed_updates)
            self.unconfirmed = [each for each in self.unconfirmed if unwanted.isdisjoint(each)]
        self._poller = me = object()
        self.notify()
        with suppress(TimeoutError):
            await self.until(lambda: self.unconfirmed or self._poller is not me, timeout)
        if self._poller is not me:
            raise Refusal(409, "Conflict: terminated by other getUpdates request")
        return self.unconfirmed[:100]

    async def _setWebhook(self, **params):
        await self._deleteWebhook(**params)
        self.webhook = params
        return True

    async def _deleteWebhook(self, drop_pending_updates=False, **_):
        if drop_pending_updates:
            self._violate("the backlog was dropped")
        self.webhook = None
        return True

    async def _getWebhookInfo(self):
        url = self.webhook["url"] if self.webhook else ""
        return {"url": url, "has_custom_certificate": False, "pending_update_count": len(self.unconfirmed)}

    async def _getFile(self, file_id):
        if len(self._files[file_id]) > FILE_LIMIT:
            raise Refusal(400, "Bad Request: file is too big")
        return {
            "file_id": file_id,
            "file_unique_id": f"unique-{file_id}",
            "file_path": f"{self.local_folder or 'files'}/{file_id}",
        }

    async def _getChatMember(self, chat_id, user_id):
        user = person(user_id)
        return {"status": "creator" if user_id in self.admins else "member", "user": user, "is_anonymous": False}

    async def _sendChatAction(self, **_):
        return True

    _setMessageReaction = _sendChatAction

    async def _getMyCommands(self, language_code=""):
        return self.menus.get(language_code, [])

    async def _setMyCommands(self, commands, language_code=""):
        is_sound = all(
            re.fullmatch(r"[a-z0-9_]{1,32}", each["command"]) and 0 < len(each["description"]) <= 256
            for each in commands
        )
        if not is_sound or len(language_code) not in (0, 2):
            self._violate("a command or its language is not valid")
        self.menus[language_code] = commands
        return True

    async def _answerCallbackQuery(self, callback_query_id, text="", **_):
        if len(text) > 200:
            self._violate("the answer to a press is too long")
        if callback_query_id not in self._presses:
            raise Refusal(400, "Bad Request: query is too old and response timeout expired or query ID is invalid")
        self._presses.remove(callback_query_id)
        self.answered_presses.append(text)
        return True

    async def _editMessageReplyMarkup(self, chat_id, message_id, business_connection_id=None):
        for message in (each["message"] for each in self.sent):
            place = (message["chat"]["id"], message["message_id"], message.get("business_connection_id"))
            if place == (chat_id, message_id, business_connection_id):
                if not message.pop("reply_markup", None):
                    raise Refusal(400, "Bad Request: message is not modified")
                return message
        raise Refusal(400, "Bad Request: message to edit not found")

    async def _getBusinessConnection(self, business_connection_id):
        if business_connection_id not in self.connections:
            raise Refusal(400, "Bad Request: business connection not found")
        return self.connections[business_connection_id]

    def _check_business(self, name, chat_id):
        connection = self.connections.get(name)
        if not (connection and connection["is_enabled"] and connection["rights"].get("can_reply")):
            raise Refusal(400, "Bad Request: BUSINESS_CONNECTION_INVALID")
        if time.time() - self._heard_at.get((name, chat_id), 0) > 24 * 3600:
            raise Refusal(400, "Bad Request: BUSINESS_PEER_USAGE_MISSING")

    async def _sendMessage(self, **params):
        length = units(params["text"])
        if "entities" in params:
            del params["entities"][100:]  # In silence.
        if not params["text"].strip() or length > 4096:
            self._violate("the text is empty or too long")
        for entity in params.get("entities", []):
            if entity["offset"] + entity["length"] > length:
                self._violate("an entity reaches past the text")
            if "://" not in (url := entity.get("url", "://")) or ".invalid" in url:
                raise Refusal(400, "Bad Request: entity URL is invalid: Wrong HTTP URL")
        return self._deliver(params)

    async def _sendDocument(self, **params):
        return self._deliver(params)

    async def _sendPhoto(self, **params):
        width, height = PIL.Image.open(io.BytesIO(params["photo"]["data"])).size
        if width + height > 10_000 or max(width, height) > 20 * min(width, height):
            raise Refusal(400, "Bad Request: PHOTO_INVALID_DIMENSIONS")
        return self._deliver(params)

    def _deliver(self, params):
        chat_id, now = params["chat_id"], time.monotonic()
        if chat_id in self.direct_chats and "direct_messages_topic_id" not in params:
            self._violate("a direct messages chat needs the topic")
        for row in params.get("reply_markup", {}).get("inline_keyboard", []):
            if not all(0 < len(button["callback_data"].encode()) <= 64 for button in row):
                self._violate("a button's data is empty or too long")
        if connection := params.get("business_connection_id"):
            self._check_business(connection, chat_id)
        if chat_id in self.blocked:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        if chat_id in self.migrated:
            description = "Bad Request: group chat was upgraded to a supergroup chat"
            raise Refusal(400, description, migrate_to_chat_id=self.migrated[chat_id])
        for key, count, seconds in [(None, 30, 1), (chat_id, 20, 60) if chat_id < 0 else (chat_id, 4, 2.5)]:
            times = self._send_times[key]
            if len(times) >= count and now - times[-count] < seconds:
                self.rate_limited += 1
                raise Refusal(429, "Too Many Requests: retry after 1", retry_after=1)
        for key in (None, chat_id):
            self._send_times[key].append(now)
        message = {
            "message_id": next(self._message_ids),
            "date": int(time.time()),
            "from": ME,
            "chat": {"id": chat_id, "type": "private"} if chat_id > 0 else group(chat_id),
            **{name: params[name] for name in _ECHOED if name in params},
            **({"is_topic_message": True} if "message_thread_id" in params else {}),
        }
        if connection:  # It goes out as the owner's, and comes back as an update.
            message |= {"from": self.connections[connection]["user"], "sender_business_bot": ME}
            self.push({"business_message": dict(message)})
        self.sent.append({**params, "at": now, "message": message})
        return message


def _mismatch(api, described, values):
    fields = {field["name"]: field for field in described.get("fields", [])}
    if missing := [name for name, field in fields.items() if field["required"] and name not in values]:
        return f"{missing[0]} is missing"
    for name, value in values.items():
        if name not in fields or not any(_is_a(api, kind, value) for kind in fields[name]["types"]):
            return f"{name} is unknown or of the wrong type"
    return None


def _is_a(api, kind, value):
    if kind.startswith("Array of "):
        return isinstance(value, list) and all(_is_a(api, kind.removeprefix("Array of "), each) for each in value)
    if kind in _TYPES:
        return isinstance(value, _TYPES[kind])
    if subtypes := api["types"][kind].get("subtypes"):
        return any(_is_a(api, subtype, value) for subtype in subtypes)
    return isinstance(value, dict) and (kind == "InputFile" or not _mismatch(api, api["types"][kind], value))

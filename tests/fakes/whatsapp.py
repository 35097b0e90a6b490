"""The WhatsApp Cloud API. It signs its webhooks, lets links lapse, limits rates and fails late, as Meta's does."""

import asyncio
import hashlib
import hmac
import itertools
import json
import re
import time
from collections import defaultdict

from aiohttp import web

from tests.fakes.webhook_caller import WebhookCaller, units, until_taken

TOKEN = "EAAG-fake-token-that-must-never-be-logged"
SECRET = "fake-app-secret-that-must-never-be-logged"
VERIFY_TOKEN = "a-verify-token"
NUMBER = "106540352242922"

_OFFICE = r"application/(msword|vnd\.ms-(excel|powerpoint)|vnd\.openxmlformats-officedocument\..*)"
_MEDIA = {
    "image": (r"image/(jpeg|png)", 5e6, {"caption"}),
    "audio": (r"audio/(aac|amr|mpeg|mp4|ogg)", 16e6, {"voice"}),
    "video": (r"video/(mp4|3gpp)", 16e6, {"caption"}),
    "document": (rf"application/pdf|text/plain|{_OFFICE}", 100e6, {"caption", "filename"}),
}
_ENVELOPE = {"messaging_product", "recipient_type", "to", "recipient", "type", "context", "biz_opaque_callback_data"}


class Refusal(Exception):
    def __init__(self, code, details="Refused", status=400):
        self.status = status
        self.body = {"error": {"message": f"(#{code})", "code": code, "error_data": {"details": details}}}


def user_id(user):
    return f"US.{user}"


def phone(user):
    return f"1555{user:07}"


def text_of(message):
    """What the customer reads in one of ours."""
    match message["type"]:
        case "text":
            return message["text"]["body"]
        case "interactive":
            return message["interactive"]["body"]["text"]
        case "template":
            return message["template"]["components"][0]["parameters"][0]["text"]
    return ""


def choices_of(message):
    action = message.get("interactive", {}).get("action", {})
    return [each["reply"] for each in action.get("buttons", [])] or action.get("sections", [{"rows": []}])[0]["rows"]


class FakeWhatsApp(WebhookCaller):
    def __init__(self):
        super().__init__()
        self.sent = []
        """What it took, in that order."""
        self.delivered = []
        """What reached a phone, in that order."""
        self.marks = []
        self.downloads = []
        self.file_seconds = 0
        """How much longer than a text a file takes to arrive."""
        self.unreachable = set()
        self.file_host = None
        self.links = set()
        """Those that have not lapsed."""
        self.wrote_at = {}
        self._ids = itertools.count(1)
        self._media, self._incoming = {}, set()
        self._send_times = defaultdict(list)

    @property
    def settings(self):
        secrets = {"token": TOKEN, "app_secret": SECRET, "verify_token": VERIFY_TOKEN}
        return {"phone_number_id": NUMBER, "api_url": self.url, "allow": ["*"], **secrets}

    def message(self, user=1, text=None, ago=0, hides_phone=False, **fields):
        """A customer's message, not yet delivered. Its first field names its type."""
        fields = ({"text": {"body": text}} if text else {}) | fields
        message = {
            "id": f"wamid.in{next(self._ids)}",
            "timestamp": str(int(time.time() - ago)),
            "type": next(iter(fields)),
        }
        self.wrote_at[user_id(user)] = self.wrote_at[phone(user)] = time.time() - ago
        self._incoming.add(message["id"])
        return message | {"from_user_id": user_id(user)} | ({} if hides_phone else {"from": phone(user)}) | fields

    def press(self, sent, label, user=1):
        [choice] = [each for each in choices_of(sent) if label in (each["title"], each.get("description"))]
        kind = f"{sent['interactive']['type']}_reply"
        return self.message(user, interactive={"type": kind, kind: choice}, context={"id": sent["id"]})

    def file(self, data, mime="application/octet-stream", **fields):
        self._media[media_id := str(next(self._ids))] = (data, mime)
        return {"id": media_id, "mime_type": mime, "sha256": hashlib.sha256(data).hexdigest(), **fields}

    def batch(self, *messages, field="messages", number=NUMBER, **value):
        senders = {each["from_user_id"]: each.get("from") for each in messages if "from_user_id" in each}
        contacts = [
            {"profile": {"name": f"User{sender[3:]}"}, "user_id": sender} | ({"wa_id": wa_id} if wa_id else {})
            for sender, wa_id in senders.items()
        ]
        value = {"metadata": {"phone_number_id": number}, "contacts": contacts, "messages": [*messages], **value}
        change = {"field": field, "value": {"messaging_product": "whatsapp", **{k: v for k, v in value.items() if v}}}
        return {"object": "whatsapp_business_account", "entry": [{"id": "1", "changes": [change]}]}

    async def post(self, body, secret=SECRET):
        raw = body if isinstance(body, bytes) else json.dumps(body).encode()
        signature = hmac.new(secret.encode(), raw, hashlib.sha256).hexdigest()
        headers = {"X-Hub-Signature-256": f"sha256={signature}", "Content-Type": "application/json"}
        return await self.call_webhook(raw, headers)

    async def deliver(self, *messages, **value):
        """Until midrun has acknowledged it."""
        body = self.batch(*messages, **value)
        await until_taken(lambda: self.post(body))

    async def write(self, user=1, text=None, **fields):
        await self.deliver(message := self.message(user, text, **fields))
        return message

    def texts(self, user=1):
        return [text_of(each) for each in self.delivered if each["address"] in (user_id(user), phone(user))]

    async def replies(self, count, user=1):
        await self.until(lambda: len(self.texts(user)) >= count)
        return self.texts(user)

    async def handle(self, request):
        if self.trouble and (response := await self.trouble(request)) is not None:
            return response
        try:
            if request.headers.get("Authorization") != f"Bearer {TOKEN}":
                raise Refusal(190, "Invalid OAuth access token", 401)
            if request.path == "/attachments":
                return await self._download(request.query["link"])
            self._require(re.fullmatch(r"/v\d+\.0/.+", request.path), "the path has no version")
            return web.json_response(await self._graph(request, request.path.split("/")[2:]))
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.status)
        finally:
            self.notify()

    async def _graph(self, request, path):
        if (request.method, path) == ("POST", [NUMBER, "messages"]):
            return await self._message(await request.json())
        if (request.method, path) == ("POST", [NUMBER, "media"]):
            return self._upload(await request.post())
        if path == [NUMBER]:
            return {"id": NUMBER, "verified_name": "Tea Shop", "display_phone_number": "+1 555-078-3881"}
        if path[0] not in self._media:
            raise Refusal(100, "Object does not exist")
        self.links.add(link := f"{path[0]}-{next(self._ids)}")
        return {"url": f"{self.file_host or self.url}/attachments?link={link}", "mime_type": self._media[path[0]][1]}

    async def _download(self, link):
        self.downloads.append(link)
        self.notify()
        await self.hook(self.before, "download", link)
        if link not in self.links:
            return web.Response(status=404)
        data, mime = self._media[link.partition("-")[0]]
        return web.Response(body=data, content_type=mime.partition(";")[0])

    def _upload(self, form):
        self._require(form.get("messaging_product") == "whatsapp", "messaging_product is missing")
        data, mime = form["file"].file.read(), form["file"].content_type
        self._require(form.get("type") == mime, "the type is not the file's")
        if not any(re.fullmatch(types, mime) and len(data) <= most for types, most, _ in _MEDIA.values()):
            raise Refusal(100, f"Param file must be a file of a supported type. Received {mime}")
        return {"id": self.file(data, mime)["id"]}

    async def _message(self, body):
        self._require(body.get("messaging_product") == "whatsapp", "messaging_product is missing")
        if body.get("status") == "read":
            if body["message_id"] not in self._incoming:
                raise Refusal(131009, "The message is unknown")
            self._require(body.get("typing_indicator", {"type": "text"}) == {"type": "text"}, "a wrong indicator")
            self.marks.append((body["message_id"], "typing_indicator" in body))
            return {"success": True}
        self._check(body)
        await self.hook(self.before, "send", body)
        address, now = body.get("to") or body["recipient"], time.monotonic()
        for key, count, seconds, code in [(None, 80, 1, 130429), (address, 45, 269, 131056)]:
            if len(times := self._send_times[key]) >= count and now - times[-count] < seconds:
                self.rate_limited += 1
                raise Refusal(code, "Rate limit hit", 429)
        for key in (None, address):
            self._send_times[key].append(now)
        sent = body | {"id": f"wamid.out{next(self._ids)}", "address": address, "at": now}
        if body["type"] in _MEDIA:
            sent["data"] = self._media[body[body["type"]]["id"]][0]
        self.sent.append(sent)
        self.later(self._carry(sent))
        await self.hook(self.after, "send", body)
        return {"messaging_product": "whatsapp", "messages": [{"id": sent["id"]}]}

    async def _carry(self, sent):
        is_late = sent["type"] != "template" and time.time() - self.wrote_at.get(sent["address"], 0) > 86400
        if is_late or sent["address"] in self.unreachable:
            error = (
                {"code": 131047, "title": "Re-engagement message"}
                if is_late
                else {"code": 131026, "title": "Message undeliverable"}
            )
            await self._report(sent, "failed", errors=[error])
            return
        self.later(self._report(sent, "sent"))
        await asyncio.sleep(self.file_seconds * ("data" in sent))
        self.delivered.append(sent)
        self.notify()
        await self._report(sent, "delivered")

    async def _report(self, sent, status, **fields):
        fields |= {key: sent[key] for key in ("id", "biz_opaque_callback_data") if key in sent}
        await self.deliver(statuses=[{"status": status, "timestamp": str(int(time.time())), **fields}])

    def _check(self, body):
        require, kind = self._require, body.get("type")
        require(body.keys() <= _ENVELOPE | {kind} and kind in body, "a field is unknown or missing")
        is_phone, is_id = body.get("to", "").isdecimal(), re.fullmatch(r"[A-Z]{2}\.\w+", body.get("recipient", ""))
        require(is_phone or is_id, "`to` takes a phone number, and `recipient` a user id")
        require(len(body.get("biz_opaque_callback_data", "")) <= 512, "the callback data is too long")
        most = {"text": 4096, "interactive": 1024, "template": 1024}.get(kind)
        require(not most or (text_of(body).strip() and units(text_of(body)) <= most), "the text is empty or too long")
        if kind == "template":
            require(not re.search(r"[\n\t]| {5}", text_of(body)), "a variable has a line break")
            if (body[kind]["name"], body[kind]["language"]["code"]) != ("follow_up", "en_US"):
                raise Refusal(132001, "Template name does not exist in the translation", 404)
        elif kind == "interactive":
            choices, is_list = choices_of(body), body[kind]["type"] == "list"
            count, title, value = (10, 24, 200) if is_list else (3, 20, 256)
            require(0 < len(choices) <= count, "too many choices")
            require(all(0 < units(each["title"]) <= title and len(each["id"]) <= value for each in choices), "too long")
            require(all(len(each.get("description", "")) <= 72 for each in choices), "a description is too long")
            require(len({each["id" if is_list else "title"] for each in choices}) == len(choices), "a choice repeats")
            require(not is_list or 0 < len(body[kind]["action"]["button"]) <= 20, "the list has no button")
        elif kind != "text":
            types, size, fields = _MEDIA[kind]
            data, mime = self._media[body[kind]["id"]]
            require(re.fullmatch(types, mime) and len(data) <= size, f"{mime} is no {kind}")
            require(body[kind].keys() <= {"id", *fields}, "a field is unknown")

    def _require(self, condition, problem):
        if not condition:
            self.violations.append(problem)
            raise Refusal(100, problem)

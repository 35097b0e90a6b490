"""What a message holds, as text and a file. Whatever has neither gets a short description."""

from typing import Any

from midrun.intake.channels.whatsapp.graph import explained
from midrun.intake.payloads import kind_of
from midrun.memory.values import Attachment


def content_of(message: dict[str, Any]) -> tuple[str, Attachment | None]:
    kind = message["type"]
    body = message.get(kind)
    if not body or kind == "unsupported":
        return _not_passed_on(message), None
    if kind in ("image", "video", "audio", "document"):
        # A link in the payload lapses within minutes. The id lasts a week.
        taken_for = kind_of(body.get("mime_type", "") if kind == "document" else kind)
        file = Attachment(body.get("sha256") or body["id"], str(body["id"]), body.get("filename") or "", taken_for)
        return body.get("caption") or "", file
    return _text(kind, body), None


def choice_of(message: dict[str, Any]) -> dict[str, Any]:
    """The button or row that was pressed, or nothing."""
    body = message.get("interactive") or {}
    return body.get("button_reply") or body.get("list_reply") or {}


def occasion_of(message: dict[str, Any]) -> str:
    """The product or the ad from which the customer opened the chat."""
    if product := (message.get("context") or {}).get("referred_product"):
        return f"[About the product {product.get('product_retailer_id')}]"
    if ad := message.get("referral"):
        return f"[From an ad: {_joined(ad, 'headline', 'body', 'source_url')}]"
    return ""


def _text(kind: str, body: Any) -> str:
    match kind:
        case "text":
            return str(body["body"])
        case "button":
            return str(body["text"])
        case "interactive" if form := body.get("nfm_reply"):
            return f"[A filled-in form: {form['response_json']}]"
        case "interactive" if choice := choice_of({kind: body}):
            return _joined(choice, "title", "description")
        case "reaction":
            return f"[A reaction: {body['emoji']}]" if body.get("emoji") else "[A reaction was taken back]"
        case "sticker":
            return "[A sticker]"
        case "location":
            return f"[A location: {_joined(body, 'name', 'address', 'latitude', 'longitude')}]"
        case "contacts":
            return "\n".join(f"[A contact: {_contact(each)}]" for each in body)
        case "order":
            return "\n".join(
                [f"[An order: {'; '.join(map(_order_line, body['product_items']))}]", body.get("text") or ""]
            ).strip()
    return f"[A message of another kind: {kind}]"


def _not_passed_on(message: dict[str, Any]) -> str:
    kind = (message.get("unsupported") or {}).get("type") or message["type"]
    causes = [explained(error) for error in message.get("errors", [])]
    return f"[A message that WhatsApp did not pass on: {'; '.join([kind, *causes])}]"


def _contact(contact: dict[str, Any]) -> str:
    ways = [each.get(key) for key in ("phone", "email") for each in contact.get(f"{key}s", [])]
    return ", ".join(filter(None, [contact.get("name", {}).get("formatted_name"), *ways]))


def _order_line(line: dict[str, Any]) -> str:
    return f"{line['quantity']} × {line['product_retailer_id']} at {line['item_price']} {line['currency']}"


def _joined(values: dict[str, Any], *keys: str) -> str:
    return ", ".join(str(values[key]) for key in keys if values.get(key) not in (None, ""))

import json
from pathlib import Path

import midrun


def made(caller, **call):
    with Path(caller.context["ledger"]).open("a") as ledger:
        print(json.dumps(call | {"for": caller.sender_id}), file=ledger)


@midrun.tool(approve=lambda amount: amount > 50)
def refund(order: str, amount: float, caller: midrun.Caller):
    """Refund an order."""
    made(caller, order=order, amount=amount)
    return "Refunded."


@midrun.tool(read_only=True)
def invoice(order: str):
    """Get an invoice."""
    return {"total": 12, "pdf": midrun.File(f"%PDF-1.4 {order}".encode(), f"invoice-{order}.pdf")}


@midrun.tool
def claim(photo: midrun.File):
    """File a claim."""
    return f"{photo.name}: {len(photo.read())} bytes of {photo.media_type}"


@midrun.tool(read_only=True)
def who(caller: midrun.Caller):
    """Say who is asking."""
    return [caller.sender_id, caller.sender_name, caller.context]


@midrun.tool(double=lambda order: f"Would cancel {order}" if order != "7" else "Order 7 has shipped")
def cancel(order: str):
    """Cancel an order."""
    raise AssertionError("only its double may run")

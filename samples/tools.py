"""The sample shop's tools, over a few made-up orders."""

import asyncio

import midrun

ORDERS = {
    "1042": {"item": "Glass teapot", "status": "shipped", "arrives": "on Friday"},
    "1057": {"item": "Cast-iron kettle", "status": "being packed", "arrives": "next Tuesday"},
    "2031": {"item": "Чайный набор", "status": "delivered"},
    "2048": {"item": "Фарфоровые чашки", "status": "shipped", "arrives": "on Thursday"},
}


@midrun.tool(read_only=True)
async def lookup_order(order_id: str) -> dict[str, str]:
    """Get an order's item, status and delivery day.

    Args:
        order_id: The order's number, such as 1001.
    """
    await asyncio.sleep(1.5)  # As slow as a real order system: people go on writing meanwhile.
    return {"order_id": order_id, **_order(order_id)}


@midrun.tool(test_result="The order is cancelled.")
def cancel_order(order_id: str) -> str:
    """Cancel an order that has not been shipped.

    Args:
        order_id: The order's number.
    """
    order = _order(order_id)
    if order["status"] != "being packed":
        return f"It cannot be cancelled: it is {order['status']}."
    order["status"] = "cancelled"
    return "The order is cancelled."


def _order(order_id: str) -> dict[str, str]:
    if order_id not in ORDERS:
        raise LookupError(f"there is no order {order_id}")
    return ORDERS[order_id]

"""The tools that the examples share. They know nothing of midrun."""

ORDERS = {"1042": "packed", "1057": "packed"}


def lookup_order(order_id: str) -> str:
    """Get an order's status."""
    return f"Order {order_id} is {ORDERS.get(order_id, 'unknown')}."


def cancel_order(order_id: str) -> str:
    """Cancel an order."""
    ORDERS[order_id] = "cancelled"
    return f"Order {order_id} is cancelled."


def refund_order(order_id: str) -> str:
    """Refund an order."""
    ORDERS[order_id] = "refunded"
    return f"Order {order_id} is refunded."

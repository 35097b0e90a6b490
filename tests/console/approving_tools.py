from pathlib import Path

import midrun

LABEL = Path(__file__).parents[2] / "samples/conversations/order-1042.png"


@midrun.tool(approve=True)
async def refund(order: str, amount: float):
    """Refund an order."""
    return "Refunded."


@midrun.tool(read_only=True)
async def label(order: str):
    """Get an order's label."""
    return midrun.File(LABEL.read_bytes(), "label.png")

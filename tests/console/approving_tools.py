import midrun
from tests.processes import MEDIA


@midrun.tool(approve=True)
async def refund(order: str, amount: float):
    """Refund an order."""
    return "Refunded."


@midrun.tool(read_only=True)
async def label(order: str):
    """Get an order's label."""
    return midrun.File((MEDIA / "order-1042.png").read_bytes(), "label.png")

import midrun
from tests.rig import Rig


@midrun.tool(read_only=True)
async def lookup(order: str, caller: midrun.Caller):
    """Look an order up."""
    return await Rig.current.use_tool("lookup", order, caller)


@midrun.tool(test_result="Cancelled, in a test.")
async def cancel(order: str, caller: midrun.Caller):
    """Cancel an order."""
    return await Rig.current.use_tool("cancel", order, caller)


@midrun.tool(timeout=0.05)
async def refund(order: str, caller: midrun.Caller):
    """Refund an order, but give up soon."""
    return await Rig.current.use_tool("refund", order, caller)

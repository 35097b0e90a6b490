"""Tool calls, to and from the form in which a model writes them."""

import json
import uuid
from typing import Any

from midrun.agent.text import cut
from midrun.memory.values import ToolCall


def tool_call(call_id: Any, name: Any, arguments: Any, earlier: list[ToolCall], vendor: dict[str, Any]) -> ToolCall:
    """Servers leave ids out or repeat them, and some send arguments as an object."""
    if not call_id or any(call.id == call_id for call in earlier):
        call_id = uuid.uuid4().hex[:9]  # Mistral takes nine letters or digits and nothing else.
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return ToolCall(str(call_id), str(name or "unnamed"), cut(written, 1_000_000), vendor)


def wire_arguments(call: ToolCall) -> str:
    """Servers that parse the history would refuse every later request over one call's invalid JSON."""
    return call.arguments if call.parsed_arguments else "{}"

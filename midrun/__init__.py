"""midrun: a burst of text, photos and voice notes gets one up-to-date answer."""

from midrun.tool_decorator import Caller, tool

__all__ = ["Caller", "tool"]

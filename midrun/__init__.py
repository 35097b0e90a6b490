"""midrun: a burst of text, photos and voice notes gets one up-to-date answer."""

from midrun.tool_decorator import Caller, NothingDone, tool

__all__ = ["Caller", "NothingDone", "tool"]

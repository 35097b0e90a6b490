import sys


class UserError(ValueError):
    """A mistake that the user can mend. The command line shows its message, and no traceback."""


class Superseded(Exception):
    """The call was not made, because a message is unread. Left uncaught, it has your function called again."""


class ToolError(Exception):
    """The tool failed. One with side effects may have taken effect, unless it raised `NothingDone`."""


class AwaitingApproval(Exception):
    """The call waits for a person. Left uncaught, it ends the run and tells the sender so."""


class Declined(Exception):
    """A person has rejected the call, or nobody decided in time. Left uncaught, it tells the sender so."""


def report(error: Exception) -> int:
    """Returns the exit status."""
    cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
    print(f"Error: {cause}", file=sys.stderr)
    return 2

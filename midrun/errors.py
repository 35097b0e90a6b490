import sys


class UserError(Exception):
    """A mistake that the user can mend. The command line shows its message, and no traceback."""


def report(error: Exception) -> int:
    """Returns the exit status."""
    print(f"Error: {error}", file=sys.stderr)
    return 2

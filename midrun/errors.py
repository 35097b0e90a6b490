import sys


class UserError(Exception):
    """A mistake that the user can mend. The command line shows its message, and no traceback."""


def report(error: Exception) -> int:
    """Returns the exit status."""
    cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
    print(f"Error: {cause}", file=sys.stderr)
    return 2

class UserError(Exception):
    """A mistake that the user can mend. The command line shows its message, and no traceback."""

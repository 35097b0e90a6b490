class MediaError(Exception):
    """A file that cannot be read. The message names the cause, in words fit for its sender."""

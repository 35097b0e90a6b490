from collections.abc import Iterator
from contextlib import contextmanager


class MediaError(Exception):
    """A file that cannot be read. The message names the cause, in words fit for its sender."""


@contextmanager
def parsing(noun: str) -> Iterator[None]:
    """Parsers have errors of their own for a bad file, and raise nearly every built-in type too."""
    try:
        yield
    except MediaError:
        raise
    except MemoryError as error:
        raise MediaError(f"the {noun} needs too much memory to read") from error
    except RecursionError as error:
        raise MediaError(f"the {noun} is nested too deeply") from error
    except Exception as error:
        raise MediaError(f"the {noun} is damaged or incomplete") from error

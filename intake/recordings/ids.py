"""Ids are text, however a program wrote them."""

from typing import Annotated, Any

from pydantic import BeforeValidator


def as_id(value: Any) -> Any:
    """Spreadsheets and data frames write 12 as 12.0. What is no number or text is left for its reader."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if type(value) in (int, float) else value


Id = Annotated[str | None, BeforeValidator(as_id)]

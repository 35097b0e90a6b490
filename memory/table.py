"""Rows as dataclasses. A field that is itself a dataclass is kept as JSON."""

from collections.abc import Sized
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from midrun.memory.database import Tx

T = TypeVar("T")


@cache
def _adapter(cls: type) -> TypeAdapter[Any]:
    return TypeAdapter(cls)


def dump(value: object) -> str:
    cls: type = type(value)
    return _adapter(cls).dump_json(value, exclude_defaults=True, warnings="error").decode()


def load(cls: type[T], text: str) -> T:
    key: type = cls
    value: T = _adapter(key).validate_json(text)
    return value


def marks(values: Sized) -> str:
    """The inside of `IN (…)`, which PostgreSQL does not allow to be empty."""
    return ", ".join("?" * len(values)) or "NULL"


class Table(Generic[T]):
    def __init__(self, name: str, cls: type[T]) -> None:
        self._name = name
        self._cls = cls
        declared = fields(cls)  # type: ignore[arg-type]
        self._json: dict[int, Any] = {at: each.type for at, each in enumerate(declared) if is_dataclass(each.type)}
        self._flags = [at for at, each in enumerate(declared) if each.type is bool]
        self.columns = ", ".join(f"{name}.{each.name}" for each in declared)

    def parse(self, row: tuple[Any, ...]) -> T:
        values = list(row)
        for at, cls in self._json.items():
            values[at] = load(cls, values[at])
        for at in self._flags:
            values[at] = bool(values[at])
        return self._cls(*values)

    def select(self, tx: Tx, where: str, *params: object) -> list[T]:
        rows = tx.execute(f"SELECT {self.columns} FROM {self._name} WHERE {where}", *params)
        return [self.parse(row) for row in rows]

    def first(self, tx: Tx, where: str, *params: object) -> T | None:
        return next(iter(self.select(tx, f"{where} LIMIT 1", *params)), None)

    def get(self, tx: Tx, row_id: int | None) -> T | None:
        return self.first(tx, "id = ?", row_id)

    def insert(self, tx: Tx, **values: object) -> int:
        sql = f"INSERT INTO {self._name} ({', '.join(values)}) VALUES ({marks(values)}) RETURNING id"
        return int(tx.execute(sql, *map(_stored, values.values()))[0][0])

    def update(self, tx: Tx, row_id: int, /, **values: object) -> None:
        changes = ", ".join(f"{column} = ?" for column in values)
        tx.execute(f"UPDATE {self._name} SET {changes} WHERE id = ?", *map(_stored, values.values()), row_id)


def _stored(value: object) -> object:
    if value is None or isinstance(value, str | float):
        return value
    return int(value) if isinstance(value, int) else dump(value)

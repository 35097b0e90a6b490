"""OpenAI and Azure refuse a whole request over one object without `properties`, or one array without `items`."""

from typing import Any

_ONE_SCHEMA = ("items", "additionalProperties", "not", "contains", "if", "then", "else")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_MAPS = ("properties", "patternProperties", "$defs", "definitions")


def completed(schema: Any) -> Any:
    """The same schema with those keywords filled in. It allows what it allowed before."""
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    for keyword, value in schema.items():
        if keyword in _MAPS and isinstance(value, dict):
            schema[keyword] = {name: completed(each) for name, each in value.items()}
        elif keyword in _LISTS or keyword in _ONE_SCHEMA:
            schema[keyword] = [completed(each) for each in value] if isinstance(value, list) else completed(value)
    types = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    if "object" in types:
        schema.setdefault("properties", {})
    if "array" in types:
        schema.setdefault("items", {})
    return schema

import json


def json_line(record: object) -> str:
    # Readers that split on every Unicode line break would cut a record in two at these.
    text = json.dumps(record, ensure_ascii=False)
    return text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085") + "\n"

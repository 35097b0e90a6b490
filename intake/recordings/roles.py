"""Settle who the team is in each export, and tell the user what was assumed."""

from collections.abc import Iterable

from midrun.intake.recordings.exported import ExportedChat
from midrun.intake.recordings.source import Source

_NAMES_SHOWN = 5
_GIVEN = "--team"


def settle_roles(sources: list[Source]) -> None:
    everywhere = _in_every_chat([chat for source in sources for chat in source.exported])
    for source in sources:
        for chat in source.exported:
            includes = source.team.includes
            # `|` rather than `or`, so that an id and a name both count as met.
            if given := {key for key, name in chat.senders.items() if includes(key) | includes(name)}:
                chat.team, chat.reason = given, _GIVEN
            elif not chat.owner_known:
                chat.assume_team(everywhere, "the only one who writes in every chat")
        if assumed := _assumptions(source.exported):
            source.remark(f"{assumed}; --team NAME decides")


def _in_every_chat(chats: list[ExportedChat]) -> set[str]:
    dialogues = [set(chat.senders) for chat in chats if len(chat.senders) > 1]
    common = set.intersection(*dialogues) if dialogues else set()
    return common if len(common) == 1 else set()


def _assumptions(chats: list[ExportedChat]) -> str:
    names_by_reason: dict[str, list[str]] = {}
    for chat in chats:
        if chat.team and chat.reason != _GIVEN:
            names_by_reason.setdefault(chat.reason, []).extend(chat.senders[key] for key in chat.team)
    parts = [f"took {_listed(names)} for the team ({reason})" for reason, names in names_by_reason.items()]
    if without := [chat for chat in chats if not chat.team]:
        where = f" in {len(without):,} of {len(chats):,} chats" if len(chats) > 1 else ""
        senders = _listed(name for chat in without for name in chat.senders.values())
        parts.append(f"found no team{where}, so every sender is a customer ({senders})")
    return "; ".join(parts)


def _listed(names: Iterable[str]) -> str:
    distinct = sorted(set(names))
    more = len(distinct) - _NAMES_SHOWN
    shown = ", ".join(f'"{name}"' for name in distinct[:_NAMES_SHOWN])
    return f"{shown} and {more:,} more" if more > 0 else shown

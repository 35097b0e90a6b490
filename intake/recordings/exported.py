"""A chat from a messenger's export. Who its team is can be known only after everything has been read."""

import pickle
from array import array
from dataclasses import replace

from midrun.intake.recordings.spool import Spool
from midrun.intake.recordings.times import never_back
from midrun.intake.recordings.values import Line

# The kinds of entry that are not played.
NOTICES = "notices, calls and deleted messages"
UNSUPPORTED = "messages that the export does not show"


class ExportedChat:
    def __init__(self, spool: Spool) -> None:
        self.senders: dict[str, str] = {}
        """Names by id. Where an export has no ids, the name is the id."""
        self.team: set[str] = set()
        self.reason = ""
        """Why those ids are taken for the team."""
        self.owner_known = False
        """The export names its owner, so nobody else is guessed at where the owner is silent."""
        self._spool = spool
        self._offsets = array("q")

    def __len__(self) -> int:
        return len(self._offsets)

    def add(self, sender_id: str, line: Line) -> None:
        self.senders[sender_id] = line.sender
        self._offsets.append(self._spool.put(pickle.dumps((sender_id, line))))

    def assume_team(self, sender_ids: set[str], reason: str) -> None:
        """The first assumption that fits a sender stands, so callers begin with their best evidence."""
        if not self.team and (present := sender_ids & self.senders.keys()):
            self.team, self.reason = present, reason

    def assume_customer(self, sender_ids: set[str], reason: str) -> None:
        """Between two people, knowing the customer settles the team."""
        if len(self.senders) == 2 and len(sender_ids & self.senders.keys()) == 1:
            self.assume_team(self.senders.keys() - sender_ids, reason)

    def load(self) -> list[Line]:
        stored: list[tuple[str, Line]] = [pickle.loads(record) for record in self._spool.get(self._offsets)]
        clock = never_back([line.seconds for _, line in stored])
        return [
            replace(line, seconds=seconds, role="team" if sender_id in self.team else "customer")
            for (sender_id, line), seconds in zip(stored, clock, strict=True)
        ]


def describe(what: str, *details: object) -> str:
    """Words for a message that is neither text nor a file, such as `[sticker: 👍]`."""
    detail = ", ".join(str(part) for part in details if part not in (None, ""))
    return f"[{what}: {detail}]" if detail else f"[{what}]"

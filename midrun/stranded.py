"""Replies that no channel will send, because their agent or its channel has left the settings."""

from midrun.common.finding import Finding
from midrun.intake.channels import CHANNELS
from midrun.memory import outbox
from midrun.memory.database import Tx
from midrun.settings import Settings


def stranded_replies(tx: Tx, settings: Settings) -> list[Finding]:
    found = []
    for route, count in sorted(outbox.unsent_by_route(tx).items()):
        agent, mode, channel = route.split("/")
        if mode != "live" or (channel in CHANNELS and agent in settings.accounts(channel)):
            continue
        if agent in settings.agents:
            fix = f"Set {channel} up for that agent again."
        else:
            fix = f"If it was renamed, stop the server and run: midrun rename-agent {agent} NEW_NAME"
        text = f"{count:,} unsent for agent {agent} on {channel}, which the settings no longer have"
        found.append(Finding("FAIL", "Replies", text, fix))
    return found

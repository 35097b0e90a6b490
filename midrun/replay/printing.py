"""What a replay shows in the terminal."""

from bisect import bisect_right
from pathlib import Path

from midrun.replay.output import Totals, transcript
from midrun.replay.results import Played
from midrun.terminal import counted, event_table, out, plain, say, warn
from midrun.timeline import events

LISTED = 20


def print_remarks(remarks: list[str]) -> None:
    for remark in remarks[:LISTED]:
        say(remark)
    if len(remarks) > LISTED:
        say(f"There are {len(remarks) - LISTED:,} more such remarks. --team NAME settles who the team is.")


def print_conversation(played: Played) -> None:
    out.print()
    if played.conversation is None:
        say("\n".join(transcript(played)).rstrip())
        return
    out.rule(plain(f"{played.session} ({played.recording})", "bold"), align="left", style="dim")
    # Idle time was skipped, so each event is placed on the recording's clock by the arrival before it.
    accepted = {message.id: message.accepted_at for message in played.conversation.messages}
    arrivals = [(accepted[line.message_id], line.seconds) for line in played.lines if line.message_id]
    rows = []
    for event in events(played.conversation):
        real, recorded = arrivals[max(bisect_right(arrivals, (event.at, float("inf"))) - 1, 0)]
        rows.append((_elapsed(recorded - played.lines[0].seconds + event.at - real), event))
    out.print(event_table(rows))


def print_totals(totals: Totals, folder: Path, *, compared: bool) -> None:
    out.print()
    if compared:
        _print_changes(totals)
    parts = [counted(totals.conversations, "conversation"), counted(totals.messages, "message")]
    if totals.runs:
        parts += [counted(totals.runs, "run"), f"{totals.received_messages:,} taken mid-run"]
        parts += [f"{counted(totals.discarded_drafts, 'draft')} discarded"] * bool(totals.discarded_drafts)
        parts += [counted(totals.usage.total_tokens, "token")] * bool(totals.usage.total_tokens)
    parts += [counted(totals.unreadable_files, "unreadable file")] * bool(totals.unreadable_files)
    parts += [f"{counted(totals.checks, 'expectation')} checked"] * bool(totals.checks)
    say(", ".join(parts) + ".", "bold")
    for reason, count in totals.skipped_checks.items():
        say(f"{counted(count, 'expectation')} not checked: {reason}.", "dim")
    say(f"Results are in {folder}; open {folder / 'report.html'} to read them.")
    for problem in totals.problems[:LISTED]:
        warn(f"Failed: {problem}")
    if len(totals.problems) > LISTED:
        warn(f"{len(totals.problems) - LISTED:,} more failures are in the report and in junit.xml.")


def _print_changes(totals: Totals) -> None:
    changes = [(session, change) for (_, session), found in totals.changes.items() for change in found]
    for session, change in changes[:LISTED]:
        say(f"Changed: {session}, run {change.run}", "bold")
        say(f"  - {change.before or '(no answer)'}", "red")
        say(f"  + {change.after or '(no answer)'}", "green")
    rest = "; the report shows them all" if len(changes) > LISTED else ""
    say(f"{counted(len(changes), 'answer')} changed{rest}.")


def _elapsed(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.1f} s"

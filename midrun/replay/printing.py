"""What a replay shows in the terminal."""

from bisect import bisect_right
from pathlib import Path
from textwrap import shorten

from midrun.intake.recordings.values import Found
from midrun.pages.render import money
from midrun.replay.judge import SMALL_JUDGE
from midrun.replay.output import transcript
from midrun.replay.questions import questions
from midrun.replay.results import GRADABLE, Played
from midrun.replay.scores import Scores
from midrun.replay.topics import COSTLY
from midrun.replay.totals import Totals
from midrun.terminal import counted, event_table, out, plain, say, warn
from midrun.timeline import events

LISTED = 20
TOPICS_LISTED = 5


def print_found(found: Found) -> None:
    remarks = found.remarks
    for remark in remarks[:LISTED]:
        say(remark)
    if len(remarks) > LISTED:
        say(f"There are {len(remarks) - LISTED:,} more such remarks. --team NAME settles who the team is.")
    for kind, count in (+found.left_out).items():
        say(f"Not played: {kind} ({count:,}).", "dim")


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
    for question in questions(played):
        if grade := question.grade:
            asked = shorten(question.text, 50, placeholder="…")
            say(f"{(grade.verdict or 'no grade').capitalize()}: “{asked}” {grade.reason}", "dim")


def print_totals(totals: Totals, folder: Path) -> None:
    out.print()
    if totals.is_compared:
        _print_changes(totals)
    parts = [counted(totals.conversations, "conversation"), counted(totals.messages, "message")]
    if totals.runs:
        parts += [counted(totals.runs, "run"), f"{totals.received_messages:,} taken mid-run"]
        parts += [f"{counted(totals.discarded_drafts, 'draft')} discarded"] * bool(totals.discarded_drafts)
        parts += [counted(totals.usage.total_tokens, "token")] * bool(totals.usage.total_tokens)
        parts += [f"a cost of {money(totals.usage.cost)}"] * bool(totals.usage.cost)
    parts += [counted(totals.unreadable_files, "unreadable file")] * bool(totals.unreadable_files)
    parts += [f"{counted(totals.absent_files, 'file')} not in the export"] * bool(totals.absent_files)
    parts += [f"{counted(totals.checks, 'expectation')} checked"] * bool(totals.checks)
    say(", ".join(parts) + ".", "bold")
    for reason, count in totals.skipped_checks.items():
        say(f"{counted(count, 'expectation')} not checked: {reason}.", "dim")
    if totals.scores:
        _print_scores(totals, totals.scores)
    say(f"Results are in {folder}; open {folder / 'report.html'} to read them.")
    for problem in totals.problems[:LISTED]:
        warn(f"Failed: {problem}")
    if len(totals.problems) > LISTED:
        warn(f"{len(totals.problems) - LISTED:,} more failures are in the report and in junit.xml.")


def _print_scores(totals: Totals, scores: Scores) -> None:
    overall = scores.overall
    if overall.gradable:
        say(f"\nRight: {overall.share('right')} of {counted(overall.gradable, 'gradable question')}.", "bold")
        say(", ".join(f"{verdict} {overall.share(verdict)}" for verdict in GRADABLE[1:]).capitalize() + ".")
    else:
        warn("No question could be graded. The judge needs the team's replies: is --team NAME missing?")
    say(
        f"Left out: {overall.count('not gradable'):,} not gradable, {scores.without_reply:,} with no reply by the team."
    )
    for reason, count in scores.ungraded.most_common(TOPICS_LISTED):
        warn(f"{counted(count, 'question')} without a grade: {reason}")
    if scores.moves:
        before, now = scores.right_before_and_now
        say(f"Since then: {scores.better:,} better, {scores.worse:,} worse; right {before:.0%} → {now:.0%}.")
    elif totals.is_compared:
        say("The earlier replay has no grades for these questions, so none can be called better or worse.")
    if costly := [topic for topic in totals.topics.shown[:TOPICS_LISTED] if topic.count(*COSTLY)]:
        say("Most often wrong or handed over:")
        for topic in costly:
            say(f"  {topic.count(*COSTLY):,} of {len(topic.examples):,}: {topic.title}")
    if totals.topics.problem:
        warn(totals.topics.problem)
    if judge := totals.judge:
        if judge.is_small:
            say(SMALL_JUDGE, "yellow")
        spent = counted(judge.usage.total_tokens, "token") + f" and a cost of {money(judge.cost)}" * bool(judge.cost)
        say(f"Judged by {judge.name}, with {spent}. A judge errs too: read some of answers.csv.\n", "dim")


def _print_changes(totals: Totals) -> None:
    for session, change in totals.changes[:LISTED]:
        say(f"Changed: {session}, run {change.run}" + " (its messages met other runs)" * change.is_regrouped, "bold")
        say(f"  - {change.before or '(no answer)'}", "red")
        say(f"  + {change.after or '(no answer)'}", "green")
    rest = "; the report shows them all" if len(totals.changes) > LISTED else ""
    say(f"{counted(len(totals.changes), 'answer')} changed{rest}.")
    for session in totals.new_sessions[:LISTED]:
        say(f"New: {session}")
    if totals.new_sessions or totals.new_answers:
        conversations, answers = (
            counted(len(totals.new_sessions), "conversation"),
            counted(totals.new_answers, "answer"),
        )
        say(f"Not in the earlier replay: {conversations}, and {answers} in other conversations.")


def _elapsed(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.1f} s"

"""What a server has shown that it takes. Each session learns apart, so that none changes what another is sent."""

import re
from dataclasses import replace

from cachetools import TTLCache

from midrun.agent.loop.prompts import Limits, is_answered, whole_turns
from midrun.agent.models.base import Blind, Context, Overflow, Prompt, Rejected, UserTurn

KEPT_SECONDS = 900
SMALLEST_REQUEST = 200
SMALLEST_REMEMBERED = 2000
"""Tokens. No model has less, so below this it was one odd request that did not fit."""
IMAGE_COUNTS = (10, 5, 3, 1, 0)
"""The limits that providers have."""

# No tokenizer makes fewer tokens of ordinary text than this finds.
_TOKEN_AT_LEAST = re.compile(r"[^\W\d_]{1,12}|\d{1,3}|[^\w\s]+")


class LearnedLimits:
    def __init__(self, configured: Limits) -> None:
        self.configured = configured
        self._of_session: TTLCache[int, Limits] = TTLCache(100_000, KEPT_SECONDS)
        self._of_run: TTLCache[tuple[int, int], Limits] = TTLCache(100_000, KEPT_SECONDS)

    def of_session(self, session_id: int) -> Limits:
        return self._of_session.get(session_id, self.configured)

    def of(self, context: Context) -> Limits:
        of_run = context.in_chat and self._of_run.get((context.session_id, context.run_after))
        return of_run or self.of_session(context.session_id)

    def remember(self, context: Context, limits: Limits, *, is_blind: bool) -> None:
        """Only the model's size and its blindness outlast the run: the next one tries all of history again."""
        if not context.in_chat or limits == self.of(context):
            return
        self._of_run[context.session_id, context.run_after] = limits
        known = self.of_session(context.session_id)
        tokens = min(max(limits.tokens, SMALLEST_REMEMBERED), known.tokens)
        if (learned := replace(known, tokens=tokens, images=0 if is_blind else known.images)) != known:
            self._of_session[context.session_id] = learned


def narrowed(limits: Limits, prompt: Prompt, context: Context, error: Rejected) -> Limits | None:
    """The next thing to try, if there is one."""
    if isinstance(error, Overflow):
        tokens = int(min(prompt.tokens, limits.tokens) * error.share)
        return replace(limits, tokens=tokens, strict=True) if context.may_cut and tokens >= SMALLEST_REQUEST else None
    if prompt.images:
        fewer = 0 if isinstance(error, Blind) else next(count for count in IMAGE_COUNTS if count < prompt.images)
        return replace(limits, images=fewer)
    earlier = whole_turns([entry for entry in context.history if entry.id <= context.run_after])
    if limits.leave_out == "nothing" and not all(map(is_answered, earlier)):
        return replace(limits, leave_out="unanswered")
    if limits.leave_out != "earlier" and (context.summary or any(map(is_answered, earlier))):
        return replace(limits, leave_out="earlier")
    return None


def dropped_share(prompt: Prompt, tokens_read: int) -> float:
    """About how much of a request has to go, given that the server read only so much of it. 0 if it read all."""
    if not 0 < tokens_read < prompt.tokens * 0.75:
        return 0
    if tokens_read < len(_TOKEN_AT_LEAST.findall(prompt.system)):
        return 0  # No server drops the instructions, so this is no count of the request.
    texts = [prompt.system]
    for turn in prompt.turns:
        if isinstance(turn, UserTurn):
            texts += [part for part in turn.parts if isinstance(part, str)]
        else:
            texts += [turn.text, *(call.result for call in turn.calls)]
    at_least = sum(len(_TOKEN_AT_LEAST.findall(text)) for text in texts)
    if at_least < SMALLEST_REMEMBERED or tokens_read > 0.9 * at_least:
        return 0
    return 1 - 0.8 * max(tokens_read, SMALLEST_REMEMBERED) / at_least

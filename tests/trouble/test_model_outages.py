"""The model is down, refuses, or takes less than it was said to."""

from dataclasses import replace

import pytest

from midrun.agent.loop.model_loop import MORE_WAITING
from midrun.agent.notices import DEFAULTS
from midrun.common.retry import LONGEST_PAUSE, retry
from midrun.memory import runs, sessions
from tests.agent.test_memory import is_summary
from tests.fakes.model import echo, rejecting
from tests.processes import MEDIA, midrun
from tests.rig import KEY

DELAYED = DEFAULTS["en"]["delayed"]
OTHER = replace(KEY, key="other")


def flag_of(tx, session_id):
    return sessions.table.get(tx, session_id).flag


@pytest.mark.both_databases
async def test_twenty_customers_wait_out_an_outage_with_one_notice_and_get_one_answer(rig, model, hurried):
    model.check_spec, model.script = False, lambda call: call.fail(503)
    keys = [replace(KEY, key=str(number)) for number in range(20)]
    await rig.start(timeout=1)
    for key in keys:
        await rig.send("first", key)
    for key in keys:
        assert "HTTP 503" in await rig.wait(flag_of, key)
        await rig.send("second", key)
    await rig.restart()
    model.script = echo
    for key in keys:
        assert await rig.replies(key) == [DELAYED, "You said: Customer: first\n\nCustomer: second"]
        assert (await rig.conversation(key)).session.flag is None


@pytest.mark.parametrize(
    ("status", "fields"),
    [
        (400, {"message": "Your credit balance is too low."}),
        (400, {"message": "API key expired."}),
        (400, {"message": "Unsupported.", "param": "temperature"}),
        (403, {"message": "Your region is not supported."}),
        (429, {"message": "You exceeded your quota.", "code": "insufficient_quota"}),
    ],
)
async def test_a_fault_of_the_account_is_named_and_costs_no_history(rig, model, hurried, status, fields):
    await rig.start()
    await rig.turn("I live in Lisbon")
    model.script = lambda call: call.fail(status, **fields)
    for text in ("I moved to Porto", "Hello?", "Anyone?", "Well?"):
        await rig.send(text)
    assert fields["message"] in (flag := await rig.wait(flag_of)) and "check model.api_key" not in flag
    assert [(down.dependency, down.needs_person) for down in await rig.pipeline.health.outages()] == [
        ("model fake", True)
    ]
    model.script = lambda call: call.answer(call.text)
    answer = (await rig.replies())[-1]
    assert all(words in answer for words in ("Lisbon", "Porto", "Well?")) and "left out" not in answer


async def test_content_is_left_out_only_on_evidence_and_only_while_it_is_rejected(rig, model):
    model.script = rejecting("POISON")
    await rig.start()
    for text in ("harmless", "POISON", "hello?"):
        await rig.send(text)
        await rig.idle()
    assert [run["status"] for run in await rig.runs()] == ["completed", "failed", "completed"]
    assert all(words in model.calls[-1].text for words in ("harmless", "left out here", "hello?"))
    assert "answered without it" in (await rig.conversation()).session.flag
    model.script = lambda call: call.answer(call.text)
    await rig.send("and now?")
    assert "POISON" in (await rig.replies())[-1]


async def test_a_request_that_alone_breaks_the_server_is_given_up_and_holds_up_nobody(rig, model, hurried, monkeypatch):
    # Unhurried pauses would grow until the failures are too far apart to count as one request's own.
    monkeypatch.setitem(retry.__kwdefaults__, "longest_pause", LONGEST_PAUSE / 100)
    model.script = lambda call: call.fail(500) if "POISON" in call.text else echo(call)
    await rig.start()
    await rig.send("POISON")
    await model.until(lambda: len(model.calls) > 3)
    await rig.send("Hello", OTHER)
    assert await rig.replies(OTHER) == ["You said: Customer: Hello"]
    assert "though it serves other requests" in (await rig.runs())[0]["error"]
    assert "could not answer" in (await rig.conversation()).session.flag


async def test_a_hang_is_named_and_spends_none_of_the_runs_time(rig, model, hurried):
    await rig.start({"timeout": 0.4}, timeout=0.7)
    await rig.send("Hello")
    assert "did not answer within 0.4 s" in await rig.wait(flag_of)
    model.script = echo
    assert (await rig.replies())[-1] == "You said: Customer: Hello"


async def test_a_run_whose_time_ends_in_a_model_call_says_so(rig):
    await rig.start(timeout=0.2)
    await rig.send("Hello")
    assert "the model had not answered" in (await rig.runs())[0]["error"]


async def test_the_cause_shows_in_the_log_the_console_doctor_metrics_and_readiness(serve, model, tmp_path):
    model.script = lambda call: call.fail(429, headers={"Retry-After": "60"})
    server = await serve(speech={"base_url": "http://127.0.0.1:1/v1"})
    assert (await server.http.get("/readyz")).json() == {"status": "ok", "down": []}
    await server.send("Hello")
    assert await server.replies() == [DELAYED]
    await server.printed("dependency down.*model fake.*rate limit")
    [down] = (await server.http.get("/readyz")).json()["down"]
    assert (down["dependency"], "HTTP 429" in down["cause"], down["since"] > 0) == ("model fake", True, True)
    assert (await server.http.get("/readyz", headers={"Authorization": ""})).json() == {"status": "degraded"}
    assert 'dependency="model fake"}' in (await server.http.get("/metrics")).text
    assert "HTTP 429" in (await server.http.get("/")).text
    doctor = (await midrun(tmp_path, "doctor")).out
    assert "model fake is down since" in doctor and "FAIL Speech: the speech service did not answer" in doctor


async def test_the_team_is_alerted_once_to_a_revoked_key(serve, model, telegram):
    model.script = lambda call: call.fail(401)
    await serve(telegram={"alert_chat": 900})
    for user in (1, 2):
        telegram.write(user, "Hello")
    await telegram.replies(1, 900)
    await model.until(lambda: len(model.calls) > 4)
    model.script = echo
    await telegram.replies(1, 1), await telegram.replies(1, 2)
    assert ["check model.api_key" in text for text in telegram.texts(900)] == [True]


async def test_runs_that_waited_on_the_model_through_two_kills_go_on_in_parallel(rig, model):
    await rig.start()
    for number in range(20):
        await rig.send("Hello", replace(KEY, key=str(number)))
    for round in (1, 2):
        await model.until(lambda round=round: len(model.calls) == 20 * round)
        await rig.crash()
    await model.until(lambda: len(model.calls) == 60)
    assert [run.attempts for run in await rig.db.read(runs.table.select, "TRUE")] == [3] * 20


async def test_one_customers_pastes_change_nothing_that_another_is_sent_or_remembers(rig, model):
    def small_model(call):
        if len(call.text) > 60_000:
            call.fail(400, code="context_length_exceeded")
        else:
            call.answer("A summary" if is_summary(call) else "Noted")

    model.check_spec, model.script = False, small_model
    await rig.start()
    for number in range(30):
        await rig.send(f"order {number} " + "details " * 200, OTHER)
        await rig.idle(OTHER)
    for _ in range(6):
        await rig.send("paste " * 16_666)
        await rig.idle()
    await rig.send("Which orders?", OTHER)
    other = await rig.idle(OTHER)
    assert next(call for call in model.calls if "Which orders?" in call.last).text.count("order ") == 30
    assert (other.session.summary, other.session.context_after) == ("", 0)


async def test_a_summary_is_never_cut_and_one_too_large_to_make_is_made_in_parts(rig, model):
    def summarizer(call):
        if not is_summary(call):
            call.answer("Noted")
        elif call.text.count("fact") > 2:
            call.fail(400, code="context_length_exceeded")
        else:
            call.answer(
                call.system.partition("so far:")[2] + " ".join(w for w in call.text.split() if "fact" in w) + " -" * 300
            )

    model.check_spec, model.script = False, summarizer
    await rig.start({"context_tokens": 2000})
    for number in range(14):
        await rig.send(f"fact{number}. " + "padding " * 40)
        await rig.idle()
    summary = await rig.wait(lambda tx, id: "fact5." in (found := sessions.table.get(tx, id).summary) and found)
    assert all(f"fact{number}." in summary for number in range(6)) and "Cut here" not in summary


async def test_a_server_that_drops_messages_in_silence_is_noticed(rig, model):
    def ollama(call):
        words = len(call.text.split()) + 100
        call.prompt_tokens = min(words, 4096)
        call.answer("whole" if words <= 4096 else "truncated")

    model.check_spec, model.script = False, ollama
    await rig.start()
    await rig.send("The contract: " + "clause " * 9000)
    assert await rig.replies() == ["whole"]
    assert "[Cut here" in model.calls[-1].text


@pytest.mark.parametrize(("takes", "error"), [(0, "messages[1].content must be a string"), (5, "Too many.")])
async def test_pictures_are_sent_fewer_and_then_as_their_text(rig, model, takes, error):
    model.check_spec = False
    model.script = lambda call: call.fail(400, error) if len(call.images) > takes else echo(call)
    await rig.start()
    hear = await rig.send_voice()
    for _ in range(6):
        await rig.send_file(MEDIA / "order-1042.png")
    await rig.ready(6)
    hear("Look")
    [answer] = await rig.replies()
    assert (len(model.calls[-1].images), answer.count("Order 1042")) == (takes, 6 - takes)


async def test_a_burst_past_the_limit_is_answered_with_the_model_told_that_more_waits(rig, model):
    model.check_spec = False
    await rig.start()
    for number in range(21):
        await rig.send(f"order {number}")
    stale = await model.until(lambda: next((call for call in model.calls if "order 20" in call.last), None))
    await rig.send("No, the other one")
    model.script = lambda call: call.answer("Still reading" if call.last.endswith(MORE_WAITING) else call.last)
    stale.answer("STALE")
    assert await rig.replies() == ["Still reading", "Customer: No, the other one"]

"""The command line. Each command imports its work only when called, so that `--help` is quick."""

import io
import os
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from midrun.errors import UserError, report

if TYPE_CHECKING:
    from midrun.settings import Settings

app = typer.Typer(
    help="A burst of text, photos and voice notes gets one up-to-date answer.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # It would print local variables, secrets among them.
)

DEFAULT_OUT = Path("midrun-out")

Config = Annotated[
    Path | None,
    typer.Option(envvar="MIDRUN_CONFIG", metavar="FILE", help="The settings file. [default: ./midrun.toml]"),
]
AgentName = Annotated[str | None, typer.Option(metavar="NAME", help="The agent, where there are several.")]
LiveTools = Annotated[bool, typer.Option("--live-tools", help="Really run tools that have side effects.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
ModeName = Annotated[Literal["live", "test"] | None, typer.Option(help="Only live or only test sessions.")]
Queues = Annotated[str, typer.Option(metavar="NAMES", help="On PostgreSQL, the work to do: media, agent or none.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("midrun", version("midrun"))
        raise typer.Exit


@app.callback()
def _options(
    config: Config = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    if config:
        os.environ["MIDRUN_CONFIG"] = str(config)  # So that it can also stand before the command.


@app.command()
def replay(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Recordings, chat exports, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results go.")] = DEFAULT_OUT,
    team: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An author who is the team. Repeatable.")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="For a WhatsApp export that leaves it open.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Conversations played at once.")] = 8,
    own_history: Annotated[
        bool, typer.Option("--own-history", help="Later turns see the agent's answers, not the team's.")
    ] = False,
    no_agent: Annotated[bool, typer.Option("--no-agent", help="Only transcribe.")] = False,
    no_model: Annotated[bool, typer.Option("--no-model", help="A quick look, with the built-in responder.")] = False,
    compare: Annotated[Path | None, typer.Option(metavar="EARLIER_OUT", help="Show which answers changed.")] = None,
    judge: Annotated[bool, typer.Option("--judge", help="Have a model grade each answer by the team's.")] = False,
    sample: Annotated[int | None, typer.Option(min=1, metavar="N", help="Play only so many conversations.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Which sample is drawn.")] = 0,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Leave out what was asked earlier.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Leave out what was asked later.")] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Only reckon calls, tokens, time and money.")] = False,
    record: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the model's responses.")] = None,
    playback: Annotated[Path | None, typer.Option(metavar="FILE", help="Use saved responses, and no model.")] = None,
    timeline: Annotated[bool | None, typer.Option(help="Print each conversation. [default: up to 20]")] = None,
    live_tools: LiveTools = False,
    agent: AgentName = None,
    config: Config = None,
) -> None:
    """Play recorded conversations, in test mode."""
    from midrun.intake.recordings.values import ReadOptions
    from midrun.replay.command import replay
    from midrun.replay.options import Options, PlayOptions
    from midrun.replay.selection import Selection, read_bound

    bounds = read_bound("--since", since, date_order), read_bound("--until", until, date_order)
    options = Options(
        paths,
        out,
        ReadOptions(tuple(team or ()), date_order),
        Selection(*bounds, sample, seed),
        PlayOptions(agent, no_agent, own_history, live_tools, no_model),
        jobs,
        timeline,
        compare,
        judge,
        estimate,
        record,
        playback,
    )
    _run(replay(_settings(config, needs_key=options.calls_model), options))


@app.command()
def normalize(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Voice notes, videos, images or documents.")],
    as_json: AsJson = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where prepared images go.")] = DEFAULT_OUT,
    ocr: Annotated[bool, typer.Option("--ocr", help="Read the text in images.")] = False,
    config: Config = None,
) -> None:
    """Turn files into text and model-ready images."""
    from midrun.commands.normalize import normalize

    _run(normalize(_settings(config), files, out, as_json=as_json, ocr=ocr))


@app.command()
def serve(queues: Queues = "media,agent", live_tools: LiveTools = False, config: Config = None) -> None:
    """Run the channels and the console."""
    from midrun.server.serve import serve
    from midrun.server.worker import parse_queues

    settings = _settings(config, serving=True)
    _run(serve(settings, parse_queues(queues, settings), live_tools=live_tools))


@app.command()
def worker(queues: Queues = "media,agent", live_tools: LiveTools = False, config: Config = None) -> None:
    """Share the work of a server on PostgreSQL."""
    from midrun.server.worker import parse_queues, worker

    settings = _settings(config, serving=True)
    _run(worker(settings, parse_queues(queues, settings), live_tools=live_tools))


@app.command()
def init() -> None:
    """Write a starter project into this folder."""
    from midrun.commands.init import init

    init(Path())


@app.command()
def doctor(config: Config = None) -> None:
    """Check the set-up, and say how to mend it."""
    from midrun.commands.doctor import doctor

    _run(doctor(_settings(config)))


@app.command()
def chat(
    session: Annotated[str | None, typer.Option(metavar="NAME", help="Keep a named conversation going.")] = None,
    live_tools: LiveTools = False,
    agent: AgentName = None,
    config: Config = None,
) -> None:
    """Talk to the agent in this terminal, in test mode."""
    from midrun.commands.chat import chat

    _run(chat(_settings(config), agent, session, live_tools=live_tools))


@app.command()
def runs(
    session: Annotated[str | None, typer.Option(metavar="KEY", help="Only this session's.")] = None,
    mode: ModeName = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many of the last runs.")] = 50,
    as_json: AsJson = False,
    agent: AgentName = None,
    config: Config = None,
) -> None:
    """Show the history of runs."""
    from midrun.commands.history import show_runs

    _run(show_runs(_settings(config), session, agent, mode, limit, as_json=as_json))


@app.command(context_settings={"ignore_unknown_options": True})  # A group's key can begin with a minus.
def forget(
    session: Annotated[str, typer.Argument(help="The session's key, as `midrun runs` shows it.")],
    mode: ModeName = None,
    channel: Annotated[str | None, typer.Option(metavar="NAME", help="As `midrun runs --json` shows it.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Erase every session that has this key.")] = False,
    agent: AgentName = None,
    config: Config = None,
) -> None:
    """Erase a session, with its files and search entries."""
    from midrun.commands.history import forget

    _run(forget(_settings(config), session, agent, mode, channel, every=every))


@app.command()
def rename_agent(
    old: Annotated[str, typer.Argument(help="The name that it had.")],
    new: Annotated[str, typer.Argument(help="Its name in the settings now.")],
    config: Config = None,
) -> None:
    """Move an agent's sessions and replies to its new name."""
    from midrun.commands.history import rename_agent

    _run(rename_agent(_settings(config), old, new))


@app.command()
def mcp(config: Config = None) -> None:
    """Serve MCP over stdio, for an AI client to build a bot."""
    from midrun.builder.server import serve_mcp

    _run(serve_mcp(config or Path("midrun.toml")))


@app.command()
def copy_to_postgres(config: Config = None) -> None:
    """Copy the SQLite store to an empty database_url."""
    from midrun.commands.history import copy_to_postgres

    _run(copy_to_postgres(_settings(config)))


operators = typer.Typer(help="Manage who may sign in to the console.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(operators, name="operators")
OperatorName = Annotated[str, typer.Argument(help="The name that their replies carry.")]


@operators.command("add")
def add_operator(
    name: OperatorName,
    admin: Annotated[bool, typer.Option("--admin", help="They may also erase, and manage operators.")] = False,
    config: Config = None,
) -> None:
    """Add an operator, and print their token."""
    from midrun.commands.operators import add

    _run(add(_settings(config), name, "admin" if admin else "operator"))


@operators.command("role")
def set_operators_role(name: OperatorName, role: Literal["admin", "operator"], config: Config = None) -> None:
    """Make an operator an admin, or only an operator."""
    from midrun.commands.operators import set_role

    _run(set_role(_settings(config), name, role))


@operators.command("list")
def list_operators(config: Config = None) -> None:
    """List the operators."""
    from midrun.commands.operators import show

    _run(show(_settings(config)))


@operators.command("revoke")
def revoke_operator(name: OperatorName, config: Config = None) -> None:
    """End an operator's token and sign-ins."""
    from midrun.commands.operators import revoke

    _run(revoke(_settings(config), name))


def _settings(path: Path | None, *, serving: bool = False, needs_key: bool = True) -> "Settings":
    from midrun import logs
    from midrun.common.proxies import SCHEMES, unusable_proxy
    from midrun.config import load_settings, secrets_of

    if variable := unusable_proxy():
        raise UserError(f"{variable} must begin with one of {', '.join(f'{each}://' for each in SCHEMES)}")
    settings = load_settings(path, needs_key=needs_key)
    logs.set_up(secrets_of(settings), structured=serving)
    return settings


def _run(command: Coroutine[Any, Any, bool | None]) -> None:
    from midrun.event_loop import run

    raise typer.Exit(run(command))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal that cannot show a chat's script is no reason to fail.
    try:
        app(prog_name="midrun")
    except (UserError, OSError) as error:
        sys.exit(report(error))

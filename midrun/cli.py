"""The command line. Each command imports its work only when called, so that `--help` is quick."""

import sys
from collections.abc import Coroutine
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from midrun.errors import UserError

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


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


class Mode(StrEnum):
    live = "live"
    test = "test"


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("midrun", version("midrun"))
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    config: Config = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    if config:
        context.default_map = {context.invoked_subcommand or "": {"config": config}}


@app.command()
def replay(
    paths: Annotated[list[Path], typer.Argument(help="Recordings, chat exports, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results go.")] = DEFAULT_OUT,
    team: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An author who is the team. Repeatable.")
    ] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="For a WhatsApp export that leaves it open.")] = None,
    jobs: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Conversations played at once.")] = 8,
    own_history: Annotated[
        bool, typer.Option("--own-history", help="Later turns see the agent's answers, not the team's.")
    ] = False,
    no_agent: Annotated[bool, typer.Option("--no-agent", help="Only transcribe.")] = False,
    compare: Annotated[Path | None, typer.Option(metavar="EARLIER_OUT", help="Show which answers changed.")] = None,
    timeline: Annotated[bool | None, typer.Option(help="Print each conversation. [default: up to 20]")] = None,
    live_tools: LiveTools = False,
    agent: AgentName = None,
    config: Config = None,
) -> None:
    """Play recorded conversations through the pipeline, in test mode."""
    from intake.recordings.values import ReadOptions
    from midrun.replay.command import PlayOptions, replay
    from midrun.wiring import chosen_agent

    settings = _settings(config)
    reading = ReadOptions(tuple(team or ()), date_order.value if date_order else None)
    options = PlayOptions(chosen_agent(settings, agent), no_agent, own_history, live_tools)
    _run(replay(settings, paths, out, reading, options, jobs, compare, timeline))


@app.command()
def normalize(
    files: Annotated[list[str], typer.Argument(help="Voice notes, videos, images or documents.")],
    as_json: AsJson = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where prepared images go.")] = DEFAULT_OUT,
    ocr: Annotated[bool, typer.Option("--ocr", help="Read the text in images.")] = False,
    config: Config = None,
) -> None:
    """Turn files into text and model-ready images."""
    from midrun.commands.normalize import normalize

    _run(normalize(_settings(config), files, out, as_json=as_json, ocr=ocr))


@app.command()
def serve(live_tools: LiveTools = False, config: Config = None) -> None:
    """Run the Telegram bot, the HTTP API and the console."""
    from midrun.server.serve import serve

    _run(serve(_settings(config, serving=True), live_tools=live_tools))


def _settings(path: Path | None, *, serving: bool = False) -> "Settings":
    from midrun import logs
    from midrun.config import load_settings, secrets_of

    settings = load_settings(path)
    logs.set_up(secrets_of(settings), structured=serving)
    return settings


def _run(command: Coroutine[Any, Any, bool | None]) -> None:
    """A command that returns False has already said what went wrong."""
    import asyncio

    from memory.database import StoreError

    if sys.platform == "win32":
        run = asyncio.run
    else:
        from uvloop import run
    try:
        if run(command) is False:
            raise typer.Exit(1)
    except StoreError as error:
        raise UserError(str(error)) from None
    except OSError as error:
        if error.filename is None:
            raise
        raise UserError(f"{error.filename}: {error.strerror}") from None


def main() -> None:
    try:
        app(prog_name="midrun")
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)

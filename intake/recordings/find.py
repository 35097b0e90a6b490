"""Turn the paths that a user named into conversations to play."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from midrun.intake.recordings.archives import MAX_DEPTH, Unpacker
from midrun.intake.recordings.jsonl import is_jsonl, read_jsonl
from midrun.intake.recordings.roles import settle_roles
from midrun.intake.recordings.source import NOT_UTF8, NotARecording, Source, open_text
from midrun.intake.recordings.spool import Spool
from midrun.intake.recordings.team import Team
from midrun.intake.recordings.telegram import is_telegram, read_telegram
from midrun.intake.recordings.telegram_html import is_telegram_html, read_telegram_html
from midrun.intake.recordings.values import Found, ReadOptions, RecordedChat, RecordingError
from midrun.intake.recordings.whatsapp import is_whatsapp, read_whatsapp

_HEAD_CHARACTERS = 65_536
_FORMATS = "JSON Lines, or an export from Telegram or WhatsApp"
_REPLAY_OUTPUTS = {"messages.jsonl", "runs.jsonl"}
# These are zips, or look like chats, without being recordings.
_LOOKALIKE_SUFFIXES = {
    ".log",
    ".docx",
    ".xlsx",
    ".pptx",
    ".odt",
    ".ods",
    ".odp",
    ".epub",
    ".apk",
    ".jar",
    ".whl",
}


def find_chats(paths: Sequence[Path], options: ReadOptions, unpack_dir: Path, skip: Sequence[Path] = ()) -> Found:
    """Check every recording under `paths`. The chats can be loaded for as long as `unpack_dir` exists."""
    unpack_dir.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=unpack_dir))
    with closing(Spool(scratch / "spool")) as spool:
        search = _Search(options, scratch, spool, {folder.resolve() for folder in (*skip, unpack_dir)})
        sources = [source for path in paths for source in search.read_named(path)]
    settle_roles(sources)
    found = Found()
    for source in sources:
        found.chats += source.found.chats
        found.remarks += source.found.remarks
        found.errors += source.found.errors
        found.left_out += source.found.left_out
    found.remarks += [f'--team "{name}" matches no sender' for name in search.team.never_met()]
    return found


class _Search:
    def __init__(self, options: ReadOptions, scratch: Path, spool: Spool, skip: set[Path]) -> None:
        self.team = Team(options.team)
        self._date_order = options.date_order
        self._scratch = scratch
        self._spool = spool
        self._skip = skip
        self._recordings: set[Path] = set()
        self._zip_depth = 0
        self._unpacker = Unpacker(0)

    def read_named(self, path: Path) -> list[Source]:
        source = self._source(path, path, str(path))
        try:
            if path.is_dir():
                return self._read_folder(source, path)
            if not path.is_file():
                raise source.error("not a regular file" if path.exists() else "no such file or folder")
            return self._read_file(source, named=True)
        except (RecordingError, OSError, UnicodeError) as error:
            return [_failed(source, error)]

    def _source(self, path: Path, recording: Path, label: str) -> Source:
        return Source(path, recording, label, self.team, self._date_order, self._spool)

    def _read_file(self, source: Source, named: bool) -> list[Source]:
        real_path = source.path.resolve()
        if real_path in self._recordings:
            return []
        self._recordings.add(real_path)
        try:
            if _is_zip(source.path):
                return self._read_zip(source)
            _reader_of(source, named)(source)
        except NotARecording:
            self._recordings.remove(real_path)  # it is still an error if it is named later
            raise
        if source.exported:
            _make_sessions_unique([source])
        return [source]

    def _read_zip(self, archive: Source) -> list[Source]:
        if self._zip_depth == MAX_DEPTH:
            raise archive.error(f"zips are nested more than {MAX_DEPTH} deep")
        if self._zip_depth == 0:
            self._unpacker = Unpacker(archive.path.stat().st_size)
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        self._unpacker.unpack(archive, folder)
        self._zip_depth += 1
        try:
            sources = self._read_folder(archive, folder)
        finally:
            self._zip_depth -= 1
        _make_sessions_unique(sources)
        return sources

    def _read_folder(self, owner: Source, folder: Path) -> list[Source]:
        """`owner` is the folder as it was named, or the zip that was unpacked into it."""
        files = list(self._files(owner, folder))
        read: dict[Path, list[Source]] = {}
        attachments: set[Path] = set()
        # Zips come last, so that one that was sent in a chat is never unpacked.
        for path in sorted(files, key=lambda path: path.suffix.lower() == ".zip"):
            if path.resolve() in attachments:
                continue
            recording = owner.recording if self._zip_depth else path
            source = self._source(path, recording, str(owner.label / path.relative_to(folder)))
            try:
                read[path] = self._read_file(source, named=False)
            except NotARecording:
                continue
            except (RecordingError, OSError, UnicodeError) as error:
                read[path] = [_failed(source, error)]
            attachments |= source.attachments - {path.resolve()}
        if not read and not owner.found.errors:
            raise NotARecording(f"{owner.label}: no recording found in it ({_FORMATS})")
        own = [path for path in files if path in read and path.resolve() not in attachments]
        return [owner, *(source for path in own for source in read[path])]

    def _files(self, owner: Source, folder: Path) -> Iterator[Path]:
        def unreadable(error: OSError) -> None:
            owner.found.errors.append(RecordingError(f"{error.filename}: {error.strerror}"))

        real_folder = folder.resolve()
        for parent_name, folders, names in os.walk(folder, onerror=unreadable):
            parent = Path(parent_name)
            folders[:] = sorted(
                name for name in folders if not _is_hidden(name) and (parent / name).resolve() not in self._skip
            )
            outputs = _REPLAY_OUTPUTS if "report.html" in names else set()
            for name in sorted(set(names) - outputs, key=os.path.splitext):  # So "a.jsonl" precedes "a-2.jsonl".
                path = parent / name
                if _is_hidden(name) or path.suffix.lower() in _LOOKALIKE_SUFFIXES or not path.is_file():
                    continue
                if path.resolve() in self._skip:
                    continue
                if path.is_symlink() and not path.resolve().is_relative_to(real_folder):
                    owner.remark(f"passed over {path.relative_to(folder)}, a link that leads outside")
                else:
                    yield path


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"PK\3\4", b"PK\5\6")


def _reader_of(source: Source, named: bool) -> Callable[[Source], None]:
    """The content decides. A name only tells a broken recording from a file that is none."""
    try:
        with open_text(source.path) as file:
            head = file.read(_HEAD_CHARACTERS).lstrip()
    except UnicodeError:
        head = ""
    if is_jsonl(head):
        return read_jsonl
    if is_telegram(head):
        return read_telegram
    if is_telegram_html(head):
        return read_telegram_html
    if is_whatsapp(head):
        return read_whatsapp
    if source.path.suffix.lower() in (".jsonl", ".ndjson") or (named and head.startswith("{")):
        return read_jsonl
    raise NotARecording(f"{source.label}: not a recording ({_FORMATS})")


def _failed(source: Source, error: Exception) -> Source:
    if isinstance(error, OSError):
        error = source.error(error.strerror or str(error))
    elif not isinstance(error, RecordingError):
        error = source.error(NOT_UTF8)
    source.found.errors.append(error)
    return source


def _make_sessions_unique(sources: list[Source]) -> None:
    taken: dict[str, int] = {}

    def unique(chat: RecordedChat) -> RecordedChat:
        session = chat.session
        while session in taken:
            taken[chat.session] += 1
            session = f"{chat.session} ({taken[chat.session]})"
        taken[session] = 1
        return chat if session == chat.session else replace(chat, session=session)

    for source in sources:
        source.found.chats = [unique(chat) for chat in source.found.chats]

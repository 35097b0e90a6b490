"""Choose the reader for a file, and for each file inside it. This runs in the child process."""

import zipfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from midrun.media.errors import MediaError, parsing
from midrun.media.formats import zips
from midrun.media.formats.bundles import Member, join_parts
from midrun.media.formats.docx import read_docx
from midrun.media.formats.extract import Extract, Gallery, as_file
from midrun.media.formats.html import MAX_HTML_BYTES, html_text
from midrun.media.formats.mail import Part, email_parts
from midrun.media.formats.plain import decode, read_plain
from midrun.media.formats.spreadsheets import read_old_workbook, read_zipped_workbook
from midrun.media.kinds import NOUNS, detect_format
from midrun.media.size_limits import MAX_DOCUMENT_BYTES, check_size

MAX_MEMBERS = 100
MAX_UNPACKED_BYTES = 500_000_000
MAX_DEPTH = 3


class DocumentReader:
    """The limits hold for one file with all that is inside it."""

    def __init__(self, max_chars: int, gallery: Gallery) -> None:
        self._max_chars = max_chars
        self._gallery = gallery
        self._members = 0
        self._unpacked = 0

    def read(self, path: Path, depth: int = 0) -> Extract:
        found = detect_format(path)
        if found != "text":
            check_size(path, MAX_HTML_BYTES if found == "html" else MAX_DOCUMENT_BYTES, NOUNS[found])
        with parsing(NOUNS[found]):
            match found:
                case "text":
                    return Extract(read_plain(path, self._max_chars))
                case "html":
                    return Extract(html_text(decode(path.read_bytes()), self._gallery))
                case "pdf":
                    return self._read_pdf(path, depth)
                case "docx":
                    with zipfile.ZipFile(path) as archive:
                        return Extract(read_docx(archive, self._max_chars, self._gallery))
                case "workbook":
                    with zipfile.ZipFile(path) as archive:
                        return read_zipped_workbook(path, archive, self._max_chars, self._gallery)
                case "xls":
                    return read_old_workbook(path, self._max_chars)
                case "email":
                    return self._read_parts(email_parts(path, self._gallery), depth)
                case "zip":
                    with zipfile.ZipFile(path) as archive:
                        return self._read_parts(zips.members(archive), depth)
                case "image":
                    return Extract(notes=[self._gallery.add_file(path)])
                case "voice":
                    return self._read_recording(path)

    def _read_recording(self, path: Path) -> Extract:
        from midrun.media.video import take_frames, tracks_of  # FFmpeg is slow to load

        tracks = tracks_of(path)
        notes = ["its sound is not transcribed: that needs the file to be sent by itself"] * tracks.has_sound
        if tracks.has_picture and self._gallery.is_full:
            notes.append(f"a video, not shown: the limit of pictures is {self._gallery.limit}")
        elif tracks.has_picture:
            frames = take_frames(path, self._gallery.barcodes)
            notes.append(f"a video; {frames.note}: {self._gallery.add(frames.pictures)}")
        return Extract(notes=notes)

    def _read_pdf(self, path: Path, depth: int) -> Extract:
        from midrun.media.formats.pdf import attachments, open_pdf, read_pdf  # PDFium is slow to load

        with closing(open_pdf(path)) as pdf:
            pages = read_pdf(pdf, self._max_chars, self._gallery)
            return self._read_parts([("", pages), *attached], depth) if (attached := attachments(pdf)) else pages

    def _read_parts(self, parts: Iterable[Part], depth: int) -> Extract:
        read = []
        left_out = 0
        for part in parts:
            if not isinstance(part, Member):
                read.append(part)
            elif self._members < MAX_MEMBERS:
                self._members += 1
                read.append((part.heading, self._read_member(part, depth + 1)))
            else:
                left_out += 1
        notes = [f"cut: further files, not read: {left_out}"] if left_out else []
        return Extract(join_parts(read, self._max_chars), notes)

    def _read_member(self, member: Member, depth: int) -> Extract:
        try:
            if depth > MAX_DEPTH:
                raise MediaError(f"it is packed more than {MAX_DEPTH} levels deep")
            if self._unpacked > MAX_UNPACKED_BYTES:
                raise MediaError(f"the files before it unpack to more than {MAX_UNPACKED_BYTES // 1_000_000} MB")
            with parsing("file"), as_file(member.load()) as path:
                self._unpacked += path.stat().st_size
                return self.read(path, depth)
        except MediaError as error:
            return Extract(notes=[f"could not be read: {error}"])

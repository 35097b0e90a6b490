"""The cells of an XLSX, XLSB, XLS or ODS workbook: a line a row, under the name of each sheet."""

import datetime
import re
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from midrun.media.errors import MediaError
from midrun.media.formats.bundles import join_parts
from midrun.media.formats.extract import Extract, Gallery
from midrun.media.formats.zips import unpack

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

MAX_SHEETS = 100

_PICTURE_FOLDERS = ("xl/media/", "Pictures/")
_UNREAD_PARTS = {"xl/charts/": "charts", "Object ": "charts", "xl/comments": "comments"}
_UNCALCULATED = re.compile(rb"</f>(<v ?/>|<v></v>|</c>)")
_PICTURE_SIGNATURES = (b"\x89PNG\r\n", b"JFIF\0")


def read_zipped_workbook(path: Path, archive: zipfile.ZipFile, max_chars: int, gallery: Gallery) -> Extract:
    cells = _read_cells(path, max_chars)
    pictures = [each for each in archive.infolist() if each.filename.startswith(_PICTURE_FOLDERS) and each.file_size]
    notes = [gallery.add_embedded(unpack(archive, each)) for each in pictures]
    for start, noun in _UNREAD_PARTS.items():
        if any(name.startswith(start) for name in archive.namelist()):
            notes.append(f"its {noun} are not shown")
    if any(_lacks_results(archive, name) for name in archive.namelist() if name.startswith("xl/worksheets/")):
        notes.append("some formulas were saved without their results, and their cells look empty")
    return Extract(cells.text, cells.notes + list(dict.fromkeys(notes)))


def read_old_workbook(path: Path, max_chars: int) -> Extract:
    cells, data = _read_cells(path, max_chars), path.read_bytes()
    has_pictures = any(signature in data for signature in _PICTURE_SIGNATURES)
    return Extract(cells.text, cells.notes + ["its pictures are not shown"] * has_pictures)


def _lacks_results(archive: zipfile.ZipFile, sheet: str) -> bool:
    """A program that exports a workbook may leave the calculating to whoever opens it."""
    with archive.open(sheet) as xml:
        return bool(_UNCALCULATED.search(xml.read(1_000_000)))


def _read_cells(path: Path, max_chars: int) -> Extract:
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError

    try:
        with path.open("rb") as file:  # Given a path, it would go by the extension.
            return _read_sheets(CalamineWorkbook.from_filelike(file), max_chars)
    except PasswordError as error:
        raise MediaError("the spreadsheet is protected by a password") from error
    except CalamineError as error:
        if "Cell limit exceeded" in str(error):
            raise MediaError("a sheet of the spreadsheet spans more than 100 million cells") from error
        raise


def _read_sheets(workbook: "CalamineWorkbook", max_chars: int) -> Extract:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    visible = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    parts = []
    for name in visible[:MAX_SHEETS]:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if text := _rows(sheet, max_chars):
            parts.append((f'[Sheet "{name}", {sheet.height} row{"s" * (sheet.height > 1)}]', Extract(text)))
    notes = []
    if len(visible) > MAX_SHEETS:
        notes.append(f"cut: only the first {MAX_SHEETS} of {len(visible)} sheets were read")
    if hidden := len(sheets) - len(visible):
        notes.append(f"hidden sheets, not shown: {hidden}")
    return Extract(join_parts(parts, max_chars), notes)


def _rows(sheet: "CalamineSheet", max_chars: int) -> str:
    text = ""
    for row in sheet.iter_rows(preserve_errors=True) if sheet.height else ():
        if row.count("") == len(row):  # A stray cell far down leaves a million of these.
            continue
        cells = [_cell(value) for value in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            text += f"| {' | '.join(cells)} |\n"
        if len(text) > max_chars + 1:
            break
    return text.rstrip()


def _cell(value: object) -> str:
    from python_calamine import CellError

    match value:
        case CellError():
            return value.value
        case float():  # As spreadsheets show it: 1042 and 0.3, not 1042.0 and 0.30000000000000004.
            return f"{value:.0f}" if value.is_integer() and abs(value) < 1e20 else f"{value:.15g}"
        case datetime.datetime() if value.time() == datetime.time():
            return str(value.date())
        case _:
            return " ".join(str(value).split()).replace("|", r"\|")

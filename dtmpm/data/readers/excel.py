"""Turn a spreadsheet into CSV, so that titles, headers and totals are handled in one place."""

import csv
import io
from typing import IO

from dtmpm.data.readers.spelling import spell_number
from dtmpm.errors import InputError

MAX_WORKBOOK_BYTES = 2**27


def sheet_as_csv(stream: IO[bytes], url: str, size: int) -> tuple[bytes, str]:
    """Return the fullest visible sheet, and its name."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    if size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{url} is over the limit of {MAX_WORKBOOK_BYTES // 2**20} MiB for a workbook. Save it as CSV."
        )
    try:
        book = CalamineWorkbook.from_filelike(stream)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheet = max(map(book.get_sheet_by_name, names), key=lambda sheet: sheet.height * sheet.width)
        rows = sheet.to_python()
    except (CalamineError, ValueError) as error:
        raise InputError(
            f"{url} cannot be read as a workbook ({error}). Unpack it if it is an archive, or save it as CSV."
        ) from None
    text = io.StringIO()
    csv.writer(text).writerows([spell_number(v) if isinstance(v, float) else v for v in row] for row in rows)
    return text.getvalue().encode(), sheet.name

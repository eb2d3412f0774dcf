"""Cells that are not amounts. A comment that a spreadsheet has changed would lose the payment."""

import re
import unicodedata
from decimal import Decimal

from tonrail.payouts.parsing.tables import Cell, InvalidCell

_FLAGS = {
    **dict.fromkeys(["yes", "y", "true", "1", "да", "истина"], True),
    **dict.fromkeys(["no", "n", "false", "0", "нет", "ложь", ""], False),
}
_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')
_SHORTENED = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]{2}")
_ERROR = re.compile(r"#(N/A|Н/Д|DIV/0!|ДЕЛ/0!|NAME\?|ИМЯ\?|[A-ZА-Я]{3,8}!)")
_LOST_LETTERS = re.compile(r"\ufffd|(^|\s)\?{3}")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NO_BREAK_SPACE = re.compile("[\u00a0\u202f]")
# What text looks like under the wrong code page.
_GARBLED = re.compile(r"[A-Za-z][Ѐ-ӿ]|[Ѐ-ӿ][A-Za-z]|[À-ÿ]{3}|[ЂЃѓЉЊЌЋЏђљњќћџЅѕЈј†‡‰¤¦¬]")


def read_text(cell: Cell, guessed_code_page: str | None) -> str:
    if isinstance(cell, InvalidCell):
        raise ValueError(cell.cause)
    if isinstance(cell, Decimal):
        if cell != cell.to_integral() or abs(cell) >= 10**15:
            raise ValueError(
                f"is the number {cell:f}, which may have lost digits; type it again in a text cell"
            )
        return str(int(cell))
    if kept := _KEPT_AS_TEXT.fullmatch(cell):
        cell = kept[1]
    if _SHORTENED.fullmatch(cell):
        raise ValueError(f"{cell!r} was shortened by a spreadsheet; type it again in a text cell")
    if _ERROR.fullmatch(cell):
        raise ValueError(f"is the spreadsheet error {cell}")
    if _LOST_LETTERS.search(cell):
        raise ValueError(f"{cell[:40]!r} lost letters when it was saved; save as xlsx or UTF-8")
    if guessed_code_page and _GARBLED.search(cell):
        raise ValueError(
            f"reads as {cell[:40]!r} in {guessed_code_page}, which may be the wrong encoding; "
            "save the file as UTF-8, or name its --encoding"
        )
    if _CONTROL.search(cell):
        raise ValueError(f"{cell[:40]!r} holds a control character")
    return unicodedata.normalize("NFC", _NO_BREAK_SPACE.sub(" ", cell))


def read_flag(cell: Cell) -> bool:
    text = read_text(cell, None)
    if text.casefold() not in _FLAGS:
        raise ValueError(f"must be yes or no, not {text[:40]!r}")
    return _FLAGS[text.casefold()]

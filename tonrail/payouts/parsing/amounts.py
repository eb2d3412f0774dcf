"""AmountParser as people write them. One that could be read two ways is refused."""

import re
from collections.abc import Iterable
from decimal import Decimal

from tonrail.payouts.parsing.tables import Cell, InvalidCell

_NAMES = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
_WITH_UNIT = re.compile(r"([^\W\d_]{2,16}|[$€£₽])?\s*(.*?)\s*([^\W\d_]\w{1,15}|[$€£₽])?", re.S)
_PLAIN = re.compile(r"[0-9]+")
_NUMBERS = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<group>[\s'’{other}])[0-9]{{3}}"
        rf"(?:(?P=group)[0-9]{{3}})*)(?:[{mark}](?P<fraction>[0-9]*))?"
        r"(?P<exponent>[eE][+-]?[0-9]{1,2})?"
    )
    for mark, other in _OTHER.items()
}


def split_unit(cell: Cell) -> tuple[Cell, str | None]:
    """Split `cell` into its number and its unit: `5 USDT` gives `5` and `USDT`."""
    if (
        not isinstance(cell, str)
        or len(cell) > 100
        or not (cell[:1] + cell[-1:]).strip("0123456789")
    ):
        return cell, None
    match = _WITH_UNIT.fullmatch(cell.removeprefix("'").replace("₮", "T"))
    if not match or not re.search("[0-9]", match[2]) or (match[1] and match[3]):
        return cell, None
    return match[2], (match[1] or match[3] or "").upper() or None


def is_number(cell: Cell) -> bool:
    """Return whether `cell` is a number in any notation, with or without a sign or a unit."""
    number = split_unit(cell)[0]
    return isinstance(number, Decimal) or bool(_parse_by_decimal_mark(str(number).lstrip("-−")))


class AmountParser:
    """Parses one file's amounts. Unambiguous ones determine the decimal mark of the others."""

    def __init__(self, cells: Iterable[Cell], decimal_mark: str | None) -> None:
        self._decimal_mark = decimal_mark
        self._observed_marks: set[str] = set()
        self._has_three_decimals = False
        for cell in set(cells):
            if isinstance(cell, str) and len(readings := _parse_by_decimal_mark(cell)) == 1:
                self._observed_marks.update(readings)
                self._has_three_decimals |= bool(re.search(r",[0-9]{3}$", cell))

    def parse(self, cell: Cell) -> str:
        """Return `cell` as the decimal string that a request takes."""
        if isinstance(cell, InvalidCell):
            raise ValueError(cell.cause)
        if isinstance(cell, Decimal):
            return f"{cell:f}"
        if _PLAIN.fullmatch(cell):
            return cell
        if cell == "":
            raise ValueError("is empty")
        if re.match(r"[-−(]\s*[0-9.,]", cell):
            raise ValueError(f"{cell[:40]!r} is negative")
        readings = _parse_by_decimal_mark(cell)
        if not readings:
            raise ValueError(f"{cell[:40]!r} is not a number")
        if self._decimal_mark and self._decimal_mark not in readings:
            raise ValueError(f"{cell!r} is not written with a decimal {_NAMES[self._decimal_mark]}")
        value = (
            readings[self._decimal_mark]
            if self._decimal_mark
            else self._resolve_ambiguity(cell, readings)
        )
        if value >= 10**11 and "e" in cell.lower():
            raise ValueError(f"{cell!r} was shortened by a spreadsheet; write all its digits")
        return f"{value:f}"

    def _resolve_ambiguity(self, text: str, readings: dict[str, Decimal]) -> Decimal:
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        # Other rows can only ever argue for the smaller reading. And a spreadsheet writes one and
        # a half as `1,500` only in a column of three decimals; elsewhere it means thousands.
        mark = "," if "," in text else "."
        typed_thousands = mark == "," and text.endswith("0") and not self._has_three_decimals
        if self._observed_marks == {mark} and not typed_thousands:
            return readings[mark]
        small, large = (f"{value.normalize():f}" for value in sorted(readings.values()))
        raise ValueError(
            f"{text!r} could be {small} or {large}; write it so, "
            "or give --decimal point or --decimal comma"
        )


def _parse_by_decimal_mark(text: str) -> dict[str, Decimal]:
    """Return the value of `text` under each decimal mark with which it is a number."""
    readings = {}
    for mark, number in _NUMBERS.items():
        match = number.fullmatch(text.removeprefix("+")) if len(text) <= 100 else None
        if match and (match["whole"] or match["fraction"]):
            if match["group"] and match["exponent"]:
                continue
            whole = match["whole"].replace(match["group"] or " ", "")
            readings[mark] = Decimal(f"{whole}.{match['fraction'] or ''}{match['exponent'] or ''}")
    return readings

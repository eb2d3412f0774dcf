"""Reading and writing the emulator's cells. Addresses are raw, in lower case; hashes are base64."""

import base64
import hashlib
from contextlib import suppress
from typing import Self

from tonpy import Cell as Cell
from tonpy import begin_cell

_CELL_BYTES = 127


class CellUnderflow(ValueError):
    """A read went past the end of a cell, or found an unsupported value."""


class Reader:
    """A cell parser that, unlike tonpy's slice, raises on a read past the end."""

    __slots__ = ("_bits", "_position", "_slice")

    def __init__(self, cell: Cell) -> None:
        self._slice = cell.begin_parse()
        self._bits: str = self._slice.to_bitstring()
        self._position = 0

    @property
    def bits_left(self) -> int:
        return len(self._bits) - self._position

    @property
    def refs_left(self) -> int:
        return int(self._slice.refs)

    @property
    def bits_read(self) -> str:
        return self._bits[: self._position]

    def read_bits(self, count: int) -> str:
        start = self._position
        self._position += count
        if self._position > len(self._bits):
            raise CellUnderflow("the cell has too few bits")
        return self._bits[start : self._position]

    def read_uint(self, width: int) -> int:
        return int(self.read_bits(width), 2) if width else 0

    def read_int(self, width: int) -> int:
        value = self.read_uint(width)
        return value - (value >> (width - 1) << width)

    def read_flag(self) -> bool:
        return self.read_bits(1) == "1"

    def read_varuint(self, length_bits: int) -> int:
        return self.read_uint(8 * self.read_uint(length_bits))

    def read_coins(self) -> int:
        return self.read_varuint(4)

    def read_currencies(self) -> int:
        """Read a currency collection and return its nanotons."""
        nanotons = self.read_coins()
        self.read_maybe_ref()
        return nanotons

    def read_hash(self) -> str:
        return base64.b64encode(self.read_uint(256).to_bytes(32)).decode()

    def read_address(self) -> str | None:
        """Read an address. Return None for the empty address and for an external one."""
        match self.read_bits(2):
            case "00":
                return None
            case "01":
                self.read_bits(self.read_uint(9))
                return None
            case "10" if not self.read_flag():
                return f"{self.read_int(8)}:{self.read_uint(256):064x}"
        raise CellUnderflow("the address is not a standard one")

    def read_ref(self) -> Cell:
        if not self._slice.refs:
            raise CellUnderflow("the cell has too few references")
        return self._slice.load_ref()

    def read_maybe_ref(self) -> Cell | None:
        return self.read_ref() if self.read_flag() else None

    def read_remainder(self) -> Cell:
        writer = Writer().write_bits(self.read_bits(self.bits_left))
        while self.refs_left:
            writer.write_ref(self.read_ref())
        return writer.to_cell()

    def read_either(self) -> Cell:
        """Read an `Either X ^X` value."""
        return self.read_ref() if self.read_flag() else self.read_remainder()


class Writer:
    __slots__ = ("_bits", "_refs")

    def __init__(self) -> None:
        self._bits = ""
        self._refs: list[Cell] = []

    def write_bits(self, bits: str) -> Self:
        self._bits += bits
        return self

    def write_uint(self, value: int, width: int) -> Self:
        if not 0 <= value < 1 << width:
            raise ValueError(f"{value} does not fit in {width} bits")
        return self.write_bits(f"{value:0{width}b}") if width else self

    def write_flag(self, value: bool) -> Self:
        return self.write_bits("1" if value else "0")

    def write_bytes(self, data: bytes) -> Self:
        return self.write_uint(int.from_bytes(data), 8 * len(data))

    def write_coins(self, value: int) -> Self:
        length = (value.bit_length() + 7) // 8
        return self.write_uint(length, 4).write_uint(value, 8 * length)

    def write_address(self, raw: str | None) -> Self:
        if raw is None:
            return self.write_bits("00")
        workchain, account = raw.split(":")
        return (
            self.write_bits("100")
            .write_uint(int(workchain) % 256, 8)
            .write_uint(int(account, 16), 256)
        )

    def write_ref(self, cell: Cell) -> Self:
        self._refs.append(cell)
        return self

    def write_maybe_ref(self, cell: Cell | None) -> Self:
        return self.write_flag(False) if cell is None else self.write_flag(True).write_ref(cell)

    def write_inline(self, cell: Cell) -> Self:
        reader = Reader(cell)
        self.write_bits(reader.read_bits(reader.bits_left))
        while reader.refs_left:
            self.write_ref(reader.read_ref())
        return self

    def to_cell(self) -> Cell:
        builder = begin_cell()
        if self._bits:
            builder.store_bitstring(self._bits)
        for cell in self._refs:
            builder.store_ref(cell)
        return builder.end_cell()


EMPTY = Writer().to_cell()


def compute_cell_hash(cell: Cell) -> str:
    return base64.b64encode(bytes.fromhex(cell.get_hash())).decode()


def from_boc(text: str) -> Cell:
    try:
        return Cell(base64.b64encode(base64.b64decode(text, validate=True)).decode())
    except (RuntimeError, ValueError):
        raise ValueError("is not a base64 bag of cells") from None


def begin_message_body(opcode: int, query_id: int) -> Writer:
    return Writer().write_uint(opcode, 32).write_uint(query_id, 64)


def build_comment_cell(text: str) -> Cell:
    data = bytes(4) + text.encode()
    cell = None
    for start in reversed(range(0, len(data), _CELL_BYTES)):
        writer = Writer().write_bytes(data[start : start + _CELL_BYTES])
        cell = (writer if cell is None else writer.write_ref(cell)).to_cell()
    return cell


def read_comment(cell: Cell) -> str | None:
    with suppress(CellUnderflow):
        reader = Reader(cell)
        if reader.read_uint(32) == 0:
            data = b""
            while True:
                length = reader.bits_left // 8
                data += reader.read_uint(8 * length).to_bytes(length)
                if not reader.refs_left:
                    return data.decode(errors="replace")
                reader = Reader(reader.read_ref())
    return None


def derive_address(name: str) -> str:
    """Derive the fixed address of the sandbox account called `name`."""
    return "0:" + hashlib.sha256(f"tonrail sandbox: {name}".encode()).hexdigest()

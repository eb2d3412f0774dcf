"""Messages as the chain carries them, and as Toncenter shows them."""

from dataclasses import dataclass
from typing import Any

from tonrail.sandbox.network.cells import Cell, Reader, Writer, compute_cell_hash

Json = dict[str, Any]

# About what a wallet's message of a few cells carries. Contracts estimate their costs from it.
_DEFAULT_FORWARD_FEE = 100_000


@dataclass(frozen=True, slots=True)
class Message:
    cell: Cell
    source: str | None
    destination: str | None
    value: int
    forward_fee: int
    bounced: bool
    body: Cell
    rendered: Json
    """Toncenter's rendering."""

    @property
    def hash(self) -> str:
        return str(self.rendered["hash"])


def parse_message(cell: Cell) -> Message:
    reader = Reader(cell)
    rendered: Json = dict.fromkeys(
        ("value", "fwd_fee", "ihr_fee", "created_lt", "created_at", "import_fee", "ihr_disabled"),
    ) | {
        "hash": compute_cell_hash(cell),
        "bounce": None,
        "bounced": None,
        "value_extra_currencies": None,
    }
    value = forward_fee = 0
    internal = not reader.read_flag()
    inbound = not internal and not reader.read_flag()
    if internal:
        rendered.update(
            ihr_disabled=reader.read_flag(), bounce=reader.read_flag(), bounced=reader.read_flag()
        )
    source, destination = reader.read_address(), reader.read_address()
    if internal:
        value, ihr_fee, forward_fee = (
            reader.read_currencies(),
            reader.read_coins(),
            reader.read_coins(),
        )
        rendered.update(value=str(value), ihr_fee=str(ihr_fee), fwd_fee=str(forward_fee))
        rendered["value_extra_currencies"] = {}
    if inbound:
        rendered["import_fee"] = str(reader.read_coins())
    else:
        rendered.update(created_lt=str(reader.read_uint(64)), created_at=str(reader.read_uint(32)))
    state_init = _read_state_init(reader) if reader.read_flag() else None
    body = reader.read_either()
    content = Reader(body)
    rendered.update(
        source=source and source.upper(),
        destination=destination and destination.upper(),
        opcode=f"0x{content.read_uint(32):08x}" if content.bits_left >= 32 else None,
        message_content=_render_content(body),
        init_state=None if state_init is None else _render_content(state_init),
    )
    if inbound:
        # TEP-467: no source, no import fee, no state init, and the body in a reference.
        normal = (
            Writer()
            .write_bits("1000")
            .write_address(destination)
            .write_coins(0)
            .write_bits("01")
            .write_ref(body)
        )
        rendered["hash_norm"] = compute_cell_hash(normal.to_cell())
    return Message(
        cell, source, destination, value, forward_fee, bool(rendered["bounced"]), body, rendered
    )


def build_internal_message(
    source: str | None,
    destination: str,
    value: int,
    body: Cell,
    *,
    bounce: bool,
    lt: int = 0,
    now: int = 0,
) -> Cell:
    """Build an internal message; with `source` None, as it appears in an action list."""
    writer = (
        Writer()
        .write_bits("01")
        .write_flag(bounce)
        .write_flag(False)
        .write_address(source)
        .write_address(destination)
    )
    writer.write_coins(value).write_flag(False).write_coins(0).write_coins(
        _DEFAULT_FORWARD_FEE if source else 0
    )
    return writer.write_uint(lt, 64).write_uint(now, 32).write_bits("01").write_ref(body).to_cell()


def _read_state_init(reader: Reader) -> Cell:
    if reader.read_flag():
        return reader.read_ref()
    writer = Writer()
    for width in (5, 2):  # The fixed prefix's length, then tick and tock.
        writer.write_bits("1" + reader.read_bits(width) if reader.read_flag() else "0")
    for _ in ("code", "data", "libraries"):
        writer.write_maybe_ref(reader.read_maybe_ref())
    return writer.to_cell()


def _render_content(cell: Cell) -> Json:
    return {"hash": compute_cell_hash(cell), "body": cell.to_boc(), "decoded": None}

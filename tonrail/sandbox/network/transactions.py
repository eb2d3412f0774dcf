"""Turns the emulator's transaction cell into Toncenter's rendering of it."""

from tonpy import VmDict

from tonrail.sandbox.network.cells import Cell, Reader, compute_cell_hash
from tonrail.sandbox.network.messages import Json, Message, parse_message

_STATUSES = ("uninit", "frozen", "active", "nonexist")
_SKIP_REASONS = ("no_state", "bad_state", "no_gas", "suspended")


def parse_transaction(cell: Cell, incoming: Message) -> tuple[Json, list[Message]]:
    """Parse the transaction in `cell` into Toncenter's JSON and its outgoing messages."""
    reader = Reader(cell)
    reader.read_bits(4 + 256)
    rendered: Json = {
        "account": incoming.rendered["destination"],
        "hash": compute_cell_hash(cell),
        "lt": str(reader.read_uint(64)),
        "prev_trans_hash": reader.read_hash(),
        "prev_trans_lt": str(reader.read_uint(64)),
        "now": reader.read_uint(32),
    }
    count = reader.read_uint(15)
    rendered.update(
        orig_status=_STATUSES[reader.read_uint(2)], end_status=_STATUSES[reader.read_uint(2)]
    )
    messages = Reader(reader.read_ref())
    messages.read_maybe_ref()
    outgoing = []
    if count:
        sent = VmDict(15, False, messages.read_maybe_ref())
        outgoing = [parse_message(sent.lookup_ref(number)) for number in range(count)]
    rendered.update(total_fees=str(reader.read_currencies()), total_fees_extra_currencies={})
    reader.read_ref()  # The state's hashes, before and after.
    rendered["description"] = _parse_description(Reader(reader.read_ref()))
    rendered.update(in_msg=incoming.rendered, out_msgs=[message.rendered for message in outgoing])
    return rendered, outgoing


def _parse_description(reader: Reader) -> Json:
    reader.read_bits(4)  # Always an ordinary transaction.
    rendered: Json = {"type": "ord", "credit_first": reader.read_flag()}
    if reader.read_flag():
        storage = rendered["storage_ph"] = {"storage_fees_collected": str(reader.read_coins())}
        if reader.read_flag():
            storage["storage_fees_due"] = str(reader.read_coins())
        storage["status_change"] = _parse_status_change(reader)
    if reader.read_flag():
        credit = {"due_fees_collected": str(reader.read_coins())} if reader.read_flag() else {}
        rendered["credit_ph"] = credit | {"credit": str(reader.read_currencies())}
    rendered["compute_ph"] = _parse_compute_phase(reader)
    if reader.read_flag():
        rendered["action"] = _parse_action_phase(Reader(reader.read_ref()))
    rendered["aborted"] = reader.read_flag()
    if reader.read_flag():
        rendered["bounce"] = _parse_bounce_phase(reader)
    rendered["destroyed"] = reader.read_flag()
    return rendered


def _parse_compute_phase(reader: Reader) -> Json:
    if not reader.read_flag():
        reason = reader.read_uint(2)
        if reason == 3:
            reader.read_bits(1)
        return {"skipped": True, "reason": _SKIP_REASONS[reason]}
    rendered: Json = {
        "skipped": False,
        "success": reader.read_flag(),
        "msg_state_used": reader.read_flag(),
        "account_activated": reader.read_flag(),
        "gas_fees": str(reader.read_coins()),
    }
    reader = Reader(reader.read_ref())
    rendered.update(gas_used=str(reader.read_varuint(3)), gas_limit=str(reader.read_varuint(3)))
    if reader.read_flag():
        rendered["gas_credit"] = str(reader.read_varuint(2))
    rendered.update(mode=reader.read_int(8), exit_code=reader.read_int(32))
    if reader.read_flag():
        rendered["exit_arg"] = reader.read_int(32)
    rendered["vm_steps"] = reader.read_uint(32)
    rendered.update(vm_init_state_hash=reader.read_hash(), vm_final_state_hash=reader.read_hash())
    return rendered


def _parse_action_phase(reader: Reader) -> Json:
    rendered: Json = {name: reader.read_flag() for name in ("success", "valid", "no_funds")}
    rendered["status_change"] = _parse_status_change(reader)
    for name in ("total_fwd_fees", "total_action_fees"):
        if reader.read_flag():
            rendered[name] = str(reader.read_coins())
    rendered["result_code"] = reader.read_int(32)
    if reader.read_flag():
        rendered["result_arg"] = reader.read_int(32)
    for name in ("tot_actions", "spec_actions", "skipped_actions", "msgs_created"):
        rendered[name] = reader.read_uint(16)
    rendered.update(action_list_hash=reader.read_hash(), tot_msg_size=_parse_message_size(reader))
    return rendered


def _parse_bounce_phase(reader: Reader) -> Json:
    if reader.read_flag():
        rendered = {"type": "ok", "msg_size": _parse_message_size(reader)}
        return rendered | {
            "msg_fees": str(reader.read_coins()),
            "fwd_fees": str(reader.read_coins()),
        }
    if reader.read_flag():
        return {
            "type": "nofunds",
            "msg_size": _parse_message_size(reader),
            "req_fwd_fees": str(reader.read_coins()),
        }
    return {"type": "negfunds"}


def _parse_status_change(reader: Reader) -> str:
    if not reader.read_flag():
        return "unchanged"
    return "deleted" if reader.read_flag() else "frozen"


def _parse_message_size(reader: Reader) -> Json:
    return {"cells": str(reader.read_varuint(3)), "bits": str(reader.read_varuint(3))}

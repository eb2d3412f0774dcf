"""Read Toncenter v3's JSON. Whatever does not have the expected shape is `ChainUnavailable`."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pytoniq_core import Cell

from adapters.logs import get_logger
from adapters.ton.highload.messages import build_external_message
from adapters.ton.source import AccountState, JettonWalletState
from adapters.ton.validation import parse_unsigned_int, require_type, translate_parse_errors
from workflows.chain.ancestry import ParentMessage
from workflows.chain.bodies import JETTON_TRANSFER, read_jetton_request
from workflows.chain.transactions import ChainTransaction, Message
from workflows.errors import ChainUnavailable

log = get_logger(__name__)

Json = dict[str, Any]

_DEFAULT_JETTON_DECIMALS = 9
_ADDRESS = re.compile(r"-?[0-9]{1,3}:[0-9a-fA-F]{64}")
_EMPTY_BODY = base64.b64encode(Cell.empty().to_boc()).decode()
_EMPTY_BODY_HASH = Cell.empty().hash.hex()


def is_final(raw: Json) -> bool:
    # Servers that list only final transactions have neither field.
    return not raw.get("emulated") and raw.get("finality", "finalized") == "finalized"


def parse_transaction(raw: Json) -> ChainTransaction:
    with translate_parse_errors("transaction"):
        description = raw["description"]
        # Phases that did not happen are left out.
        compute, action, bounce = (
            description.get(phase) or {} for phase in ("compute_ph", "action", "bounce")
        )
        aborted = require_type(bool, description["aborted"])
        # The index returns a transaction's messages in no particular order.
        outgoing = sorted(
            require_type(list, raw["out_msgs"]),
            key=lambda out: parse_unsigned_int(out["created_lt"]),
        )
        incoming = raw.get("in_msg")
        # Indexed, not `get`: a reply that lost a phase must not read as a failed transfer.
        succeeded = (
            not aborted
            and require_type(bool, compute["success"])
            and require_type(bool, action["success"])
        )
        # A transfer that the index left out would read as skipped, and be paid again.
        if succeeded and len(outgoing) != parse_unsigned_int(action["msgs_created"]):
            raise ChainUnavailable("Toncenter sent a transaction without all of its messages")
        return ChainTransaction(
            account=_parse_address(raw["account"]),
            hash=_parse_hash(raw["hash"]),
            lt=parse_unsigned_int(raw["lt"]),
            now=parse_unsigned_int(raw["now"]),
            previous_lt=parse_unsigned_int(raw["prev_trans_lt"]),
            previous_hash=_parse_hash(raw["prev_trans_hash"]),
            trace_id=_parse_hash(raw["trace_id"]),
            total_fees=parse_unsigned_int(raw["total_fees"]),
            succeeded=succeeded,
            bounced_back=bool(bounce) and bounce["type"] == "ok",
            deployed=raw["end_status"] == "active",
            incoming=None if incoming is None else _parse_message(incoming, incoming=True),
            outgoing=tuple(_parse_message(message, incoming=False) for message in outgoing),
        )


def parse_account_state(raw: Json) -> tuple[str, AccountState]:
    """Return an account's raw address and state. A deleted account has no balance."""
    if raw["status"] == "nonexist":
        return _parse_address(raw["address"]), AccountState(
            last_lt=parse_unsigned_int(raw.get("last_transaction_lt") or 0)
        )
    return _parse_address(raw["address"]), AccountState(
        parse_unsigned_int(raw["balance"]),
        raw["status"] == "active",
        parse_unsigned_int(raw["last_transaction_lt"]),
        tuple(require_type(str, name) for name in raw.get("interfaces") or ()),
    )


def parse_jetton_wallet(raw: Json) -> JettonWalletState:
    return JettonWalletState(
        address=_parse_address(raw["address"]),
        owner=_parse_address(raw["owner"]),
        balance=parse_unsigned_int(raw["balance"]),
        last_lt=parse_unsigned_int(raw["last_transaction_lt"]),
    )


def read_jetton_recipient(raw: Json) -> str | None:
    """Return the owner to whom the message that transaction `raw` received sends jettons."""
    with suppress(ChainUnavailable), translate_parse_errors("message"):
        incoming = raw.get("in_msg") or {}
        if incoming.get("opcode") in (f"{JETTON_TRANSFER:#010x}", JETTON_TRANSFER):
            request = read_jetton_request(_parse_message(incoming, incoming=True))
            return request.owner if request else None
    return None


def index_by_incoming_message(rows: Iterable[Json]) -> dict[str, ChainTransaction]:
    """Return the final transactions in `rows`, by the hash of the message that each received.

    An unparsable one is left out, so that it delays only the transfer that it decides.
    """
    transactions = {}
    for raw in filter(is_final, rows):
        try:
            transaction = parse_transaction(raw)
        except ChainUnavailable as error:
            log.warning("skipped an unparsable transaction", cause=str(error))
            continue
        if transaction.incoming:
            transactions[transaction.incoming.hash] = transaction
    return transactions


def index_parents(rows: Iterable[Json]) -> dict[str, ParentMessage | None]:
    """Return the parent of each message sent in `rows`. Only the links have to be parsable."""
    parents: dict[str, ParentMessage | None] = {}
    for raw in filter(is_final, rows):
        with suppress(ChainUnavailable), translate_parse_errors("transaction"):
            incoming, parent = raw["in_msg"], None
            if incoming and incoming.get("value") is not None:
                parent = ParentMessage(
                    _parse_hash(incoming["hash"]),
                    _parse_address(incoming["source"]),
                    require_type(bool, incoming["bounced"]),
                )
            parents |= {_parse_hash(sent["hash"]): parent for sent in raw["out_msgs"]}
    return parents


def parse_jetton_decimals(reply: Json, master: str) -> int | None:
    """Return the decimals of `master` in a `/jetton/masters` reply, or None if it lacks them."""
    if not reply["jetton_masters"]:
        raise ChainUnavailable(f"Toncenter has not indexed jetton master {master}")
    content = reply["jetton_masters"][0].get("jetton_content") or {}
    metadata = (reply.get("metadata") or {}).get(master.upper()) or {}
    # By TEP-64 an on-chain attribute overrides the off-chain document, and the default is 9.
    documents = [
        info.get("extra") or {} for info in metadata.get("token_info") or () if info.get("valid")
    ]
    for attributes in (content, *documents):
        if attributes.get("decimals") is not None:
            return parse_unsigned_int(attributes["decimals"])
    return _DEFAULT_JETTON_DECIMALS if documents or (content and "uri" not in content) else None


def parse_stack(entries: list[Json]) -> list[Any]:
    """Parse a get-method's results: integers, cells (for slices too) and lists (null is empty)."""
    parsers: Json = {
        "num": lambda text: int(text, 0),
        "cell": Cell.one_from_boc,
        "slice": Cell.one_from_boc,
        "tuple": parse_stack,
        "list": parse_stack,
    }
    if any(entry["type"] not in parsers for entry in require_type(list, entries)):
        raise ValueError("unknown kind of stack entry")
    return [parsers[entry["type"]](entry["value"]) for entry in entries]


def _parse_message(raw: Json, *, incoming: bool) -> Message:
    opcode = raw.get("opcode")
    if opcode is not None:
        # The server writes hex; its specification says a (signed) integer.
        opcode = (int(opcode, 16) if isinstance(opcode, str) else require_type(int, opcode)) % 2**32
    content = raw.get("message_content") or {}
    # A message with an opcode has a body, and reading it as empty would hide a payment.
    if content.get("body") or opcode is not None:
        body, body_hash = require_type(str, content["body"]), _parse_hash(content["hash"])
    else:
        body, body_hash = _EMPTY_BODY, _EMPTY_BODY_HASH
    if raw.get("value") is not None:
        return Message(
            hash=_parse_hash(raw["hash"]),
            source=_parse_address(raw["source"]),
            destination=_parse_address(raw["destination"]),
            value=parse_unsigned_int(raw["value"]),
            forward_fee=parse_unsigned_int(raw["fwd_fee"]),
            bounced=require_type(bool, raw["bounced"]),
            opcode=opcode,
            body=body,
            body_hash=body_hash,
        )
    # An external message has no value, and one end of it is outside the chain.
    if _ADDRESS.fullmatch(raw.get("source" if incoming else "destination") or ""):
        raise ValueError("an internal message without a value")
    if not incoming:
        source = _parse_address(raw["source"])
        return Message(_parse_hash(raw["hash"]), source, None, 0, 0, False, opcode, body, body_hash)
    wallet = _parse_address(raw["destination"])
    if raw.get("hash_norm"):
        normalized_hash = _parse_hash(raw["hash_norm"])
    else:
        normalized_hash = build_external_message(wallet, Cell.one_from_boc(body)).hash.hex()
    return Message(normalized_hash, None, wallet, 0, 0, False, opcode, body, body_hash)


def _parse_address(text: str) -> str:
    if not _ADDRESS.fullmatch(text):
        raise ValueError("not a raw address")
    return text.lower()


def _parse_hash(text: str) -> str:
    data = base64.b64decode(text, validate=True)
    if len(data) != 32:
        raise ValueError("not a hash")
    return data.hex()

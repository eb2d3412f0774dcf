"""Helpers with which a `Venue` builds messages and follows them."""

from adapters.dex.venue import read_message_amount
from workflows.address import Address
from workflows.chain.bodies import (
    EXCESSES,
    INTERNAL_TRANSFER,
    JETTON_TRANSFER,
    TRANSFER_NOTIFICATION,
    build_jetton_transfer,
    open_body,
)
from workflows.chain.delivery import find_sent_message, trace_bounce, trace_jetton_transfer
from workflows.chain.transactions import ChainTransaction, Message, Trace

__all__ = [
    "EXCESSES",
    "INTERNAL_TRANSFER",
    "JETTON_TRANSFER",
    "TRANSFER_NOTIFICATION",
    "Address",
    "ChainTransaction",
    "Message",
    "Trace",
    "build_jetton_transfer",
    "find_sent_message",
    "open_body",
    "read_message_amount",
    "trace_bounce",
    "trace_jetton_transfer",
]

"""Toncenter's index: the part of the chain that it shows, which can lag or have a gap."""

from dataclasses import dataclass

from pydantic_core import from_json, to_json

from tonrail.sandbox.network.accounts import NO_ACCOUNT, Account
from tonrail.sandbox.network.chain import Chain
from tonrail.sandbox.network.history import Record
from tonrail.sandbox.network.messages import Json


@dataclass(frozen=True, slots=True)
class Head:
    seqno: int
    time: int
    lt: int
    accounts: dict[str, Account]


class Index:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self.unparsable_account: str | None = None
        self._frozen_head: Head | None = None
        self._gap: tuple[list[Record], int] | None = None

    def freeze_head(self) -> None:
        head = self.get_head()
        self._frozen_head = Head(head.seqno, head.time, head.lt, dict(head.accounts))

    def hide_next_transaction(self, account: str) -> None:
        records = self._chain.history.by_account[account]
        self._gap = (records, len(records))

    def clear_faults(self) -> None:
        self._frozen_head = self._gap = None

    def get_head(self) -> Head:
        if self._frozen_head:
            return self._frozen_head
        chain = self._chain
        if not chain.timing.block_seconds and chain.get_time() > chain.block_time:
            chain.make_block()  # An idle chain makes blocks only on demand.
        return Head(chain.seqno, chain.block_time, chain.lt, chain.accounts)

    def get_indexed_seqno(self) -> int:
        return (self._frozen_head or self._chain).seqno

    def get_account(self, address: str) -> Account:
        return (self._frozen_head or self._chain).accounts.get(address, NO_ACCOUNT)

    def is_visible(self, record: Record) -> bool:
        if self._frozen_head and record.lt > self._frozen_head.lt:
            return False
        if self._gap:
            records, position = self._gap
            return record not in records[position : position + 1]
        return True

    def render_transaction(self, record: Record) -> bytes:
        if record.account == self.unparsable_account:
            return to_json(from_json(record.json) | {"description": None})
        return record.json

    def render_trace(self, trace_id: str, max_count: int | None = None) -> bytes:
        """Serialize the trace `trace_id`, which must have a visible transaction."""
        records = list(filter(self.is_visible, self._chain.history.by_trace[trace_id]))[:max_count]
        root, last = records[0], records[-1]
        nodes: dict[str, Json] = {
            record.incoming: {"tx_hash": record.hash, "in_msg_hash": record.incoming}
            for record in records
        }
        for record in records:
            children = [nodes[sent] for sent in record.outgoing if sent in nodes]
            nodes[record.incoming]["children"] = children
        sent = [message for record in records for message in record.outgoing]
        pending = sum(message not in nodes for message in sent)
        is_complete = not pending and root.hash == trace_id
        summary = {
            "trace_id": trace_id,
            "external_hash": root.incoming if root.external else None,
            "mc_seqno_start": str(root.seqno),
            "mc_seqno_end": str(last.seqno),
            "start_lt": str(root.lt),
            "start_utime": root.now,
            "end_lt": str(last.lt),
            "end_utime": last.now,
            "trace_info": {
                "trace_state": "complete" if is_complete else "pending",
                "messages": len(sent) + 1,
                "transactions": len(records),
                "pending_messages": pending,
                "classification_state": "unclassified",
            },
            "is_incomplete": False,  # Toncenter sets it only on a trace that is too large.
            "trace": nodes[root.incoming],
            "transactions_order": [record.hash for record in records],
        }
        transactions = b",".join(
            b'"%b":%b' % (record.hash.encode(), self.render_transaction(record))
            for record in records
        )
        return b'%b,"transactions":{%b}}' % (to_json(summary)[:-1], transactions)

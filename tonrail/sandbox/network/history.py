"""Every transaction so far, serialized once and indexed by each of Toncenter's search keys."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from operator import attrgetter

from pydantic_core import to_json

from tonrail.sandbox.network.messages import Json


@dataclass(frozen=True, slots=True, eq=False)
class Record:
    account: str
    hash: str
    lt: int
    now: int
    seqno: int
    trace_id: str
    incoming: str
    """The hash of the message that it received."""
    external: bool
    outgoing: tuple[str, ...]
    """The hashes of the messages that it sent to other accounts."""
    json: bytes


class History:
    """All lists are in order of logical time."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.by_hash: dict[str, Record] = {}
        self.by_account: defaultdict[str, list[Record]] = defaultdict(list)
        self.by_trace: defaultdict[str, list[Record]] = defaultdict(list)
        self.receivers: defaultdict[str, list[Record]] = defaultdict(list)
        """By message hash, plain or normalised. An external message can run more than once."""
        self.senders: dict[str, Record] = {}
        self.external_count = 0

    def list_block_records(self, seqno: int) -> list[Record]:
        key = attrgetter("seqno")
        start = bisect_left(self.records, seqno, key=key)
        return self.records[start : bisect_right(self.records, seqno, start, key=key)]

    def add(self, rendered: Json) -> Record:
        incoming = rendered["in_msg"]
        record = Record(
            account=rendered["account"].lower(),
            hash=rendered["hash"],
            lt=int(rendered["lt"]),
            now=rendered["now"],
            seqno=rendered["mc_block_seqno"],
            trace_id=rendered["trace_id"],
            incoming=incoming["hash"],
            external=incoming["source"] is None,
            outgoing=tuple(sent["hash"] for sent in rendered["out_msgs"] if sent["destination"]),
            json=to_json(rendered),
        )
        self.records.append(record)
        self.by_hash[record.hash] = record
        self.by_account[record.account].append(record)
        self.by_trace[record.trace_id].append(record)
        for key in {record.incoming, incoming.get("hash_norm", record.incoming)}:
            self.receivers[key].append(record)
        self.senders.update(dict.fromkeys(record.outgoing, record))
        self.external_count += record.external
        return record

"""Reads every account's transactions from Toncenter, by masterchain block."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

from adapters.ton.records import build_record
from adapters.ton.source import BlockRange, ScannedTransaction
from adapters.ton.toncenter.page_size import MAX_PAGE_SIZE
from adapters.ton.toncenter.parsing import Json, is_final, read_jetton_recipient
from adapters.ton.toncenter.servers import ServerFailed
from adapters.ton.validation import parse_unsigned_int, require_type, translate_parse_errors
from workflows.errors import ChainUnavailable

MAX_SINGLE_BLOCKS = 10
"""With more blocks than this to read, a range of logical time takes fewer calls."""

_MASTERCHAIN = -1
_MAX_RANGE_BLOCKS = 150
_RANGE_SECONDS = 60
_SHARD_LAG_SECONDS = 30
"""How long before its masterchain block a shard block is expected to have been made, at most."""

type BlockId = tuple[int, str, int]


@dataclass(frozen=True, slots=True)
class _BlockHeader:
    id: BlockId
    previous_ids: list[BlockId]
    masterchain_seqno: int
    time: int
    start_lt: int
    end_lt: int
    transaction_count: int

    @classmethod
    def parse(cls, raw: Json) -> Self:
        return cls(
            _parse_block_id(raw),
            [_parse_block_id(previous) for previous in raw["prev_blocks"]],
            parse_unsigned_int(raw["masterchain_block_ref"]["seqno"]),
            *(
                parse_unsigned_int(raw[key])
                for key in ("gen_utime", "start_lt", "end_lt", "tx_count")
            ),
        )


class ToncenterBlocks:
    """Implements `BlockSource`, which documents the methods."""

    def __init__(self, fetch_json: Callable[[str, Json], Json]) -> None:
        self._fetch_json = fetch_json

    def get_last_seqno(self) -> int:
        reply = self._fetch_json("/masterchainInfo", {})
        with translate_parse_errors("masterchain block"):
            return parse_unsigned_int(reply["last"]["seqno"])

    def read_blocks(self, first_seqno: int, max_seqno: int) -> BlockRange:
        with translate_parse_errors("block"):
            if max_seqno - first_seqno >= MAX_SINGLE_BLOCKS:
                with suppress(ServerFailed):  # A large query can time out when small ones do not.
                    if headers := self._list_linked_headers(first_seqno, max_seqno):
                        return self._read_range(headers)
            return self._read_single_blocks(first_seqno, max_seqno)

    def _read_single_blocks(self, first_seqno: int, max_seqno: int) -> BlockRange:
        """Read blocks up to the first failure. One that is not indexed yet gives HTTP 404."""
        transactions = self._read_block(first_seqno)
        last_seqno = first_seqno
        with suppress(ChainUnavailable):
            while last_seqno < min(max_seqno, first_seqno + MAX_SINGLE_BLOCKS - 1):
                transactions += self._read_block(last_seqno + 1)
                last_seqno += 1
        return BlockRange(last_seqno, transactions)

    def _read_block(self, seqno: int) -> list[ScannedTransaction]:
        rows = list(self._iter_rows("transactions", {"mc_seqno": seqno}))
        if not all(is_final(raw) and raw["mc_block_seqno"] == seqno for raw in rows):
            raise ChainUnavailable(f"Toncenter sent transactions that block {seqno} does not have")
        return list(map(_parse_scanned_transaction, rows))

    def _list_linked_headers(self, first_seqno: int, max_seqno: int) -> list[_BlockHeader]:
        """Return the headers that consecutive masterchain blocks from `first_seqno` commit.

        They end before the first block whose predecessor is not listed, since that one is not
        indexed yet, or its shard lags by more than `_SHARD_LAG_SECONDS`.
        """
        first_headers = self._list_headers({"mc_seqno": first_seqno})
        if not first_headers:
            return []
        start_time = max(header.time for header in first_headers)
        end_time = start_time + _RANGE_SECONDS
        query = {"start_utime": start_time - _SHARD_LAG_SECONDS, "end_utime": end_time + 5}
        headers = {header.id: header for header in self._list_headers(query)}
        headers_by_seqno = defaultdict(list)
        for header in headers.values():
            headers_by_seqno[header.masterchain_seqno].append(header)
        linked = first_headers
        for seqno in range(first_seqno + 1, min(max_seqno + 1, first_seqno + _MAX_RANGE_BLOCKS)):
            group = headers_by_seqno[seqno]
            if not (
                any(header.id[0] == _MASTERCHAIN and header.time <= end_time for header in group)
                and all(id_ in headers for header in group for id_ in header.previous_ids)
            ):
                break
            linked += group
        return linked

    def _read_range(self, headers: list[_BlockHeader]) -> BlockRange:
        """Read the blocks of `headers` by logical time, and singly each whose count differs."""
        expected_counts = Counter[int]()
        for header in headers:
            expected_counts[header.masterchain_seqno] += header.transaction_count
        start_lt, end_lt = (
            min(header.start_lt for header in headers),
            max(header.end_lt for header in headers),
        )
        found: dict[int, dict[str, ScannedTransaction]] = defaultdict(dict)
        for raw in self._iter_rows("transactions", {"start_lt": start_lt, "end_lt": end_lt}):
            if is_final(raw) and raw["mc_block_seqno"] in expected_counts:
                found[raw["mc_block_seqno"]][raw["hash"]] = _parse_scanned_transaction(raw)
        transactions: list[ScannedTransaction] = []
        for seqno, expected_count in expected_counts.items():
            is_complete = len(found[seqno]) == expected_count
            transactions += found[seqno].values() if is_complete else self._read_block(seqno)
        return BlockRange(max(expected_counts), transactions)

    def _list_headers(self, query: Json) -> list[_BlockHeader]:
        return list(map(_BlockHeader.parse, self._iter_rows("blocks", query)))

    def _iter_rows(self, resource: str, query: Json) -> Iterator[Json]:
        offset = 0
        while True:
            page = {"sort": "asc", "limit": MAX_PAGE_SIZE, "offset": offset}
            rows = require_type(list, self._fetch_json(f"/{resource}", query | page)[resource])
            yield from rows
            if len(rows) < MAX_PAGE_SIZE:
                return
            offset += len(rows)


def _parse_block_id(raw: Json) -> BlockId:
    return raw["workchain"], raw["shard"], raw["seqno"]


def _parse_scanned_transaction(raw: Json) -> ScannedTransaction:
    return ScannedTransaction(
        require_type(str, raw["account"]).lower(),
        parse_unsigned_int(raw["lt"]),
        read_jetton_recipient(raw),
        partial(build_record, raw),
    )

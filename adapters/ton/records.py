"""The stored form of a chain transaction: Toncenter v3's JSON, whatever the source."""

from pydantic_core import from_json, to_json

from adapters.ton.record_compression import compress_record, decompress_record
from adapters.ton.source import HistoryRecord
from adapters.ton.toncenter.parsing import Json, parse_transaction
from workflows.chain.transactions import ChainTransaction


def build_record(raw: Json) -> HistoryRecord:
    return HistoryRecord(parse_transaction(raw), compress_record(to_json(raw)))


def decode_transaction(encoded: bytes) -> ChainTransaction:
    return parse_transaction(from_json(decompress_record(encoded)))

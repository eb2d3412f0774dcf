"""Toncenter's rendering of blocks. Each masterchain block commits one block of one shard."""

import base64
import hashlib
from collections.abc import Iterable, Iterator

from tonrail.sandbox.network.chain import SHARD, Block
from tonrail.sandbox.network.history import History
from tonrail.sandbox.network.messages import Json

_MASTERCHAIN, _BASECHAIN = -1, 0


def iter_blocks(blocks: Iterable[Block], history: History) -> Iterator[Json]:
    """Yield the shard block and the masterchain block of each of `blocks`."""
    for block in blocks:
        records = history.list_block_records(block.seqno)
        for workchain in (_BASECHAIN, _MASTERCHAIN):
            count = sum(record.account.startswith(f"{workchain}:") for record in records)
            yield _render_block(workchain, block) | {"tx_count": count}


def render_masterchain_block(block: Block) -> Json:
    return _render_block(_MASTERCHAIN, block)


def _render_block(workchain: int, block: Block) -> Json:
    digest = hashlib.sha256(f"{workchain} {block.seqno} {block.time}".encode()).digest()
    return _render_block_id(workchain, block.seqno) | {
        "root_hash": base64.b64encode(digest).decode(),
        "file_hash": base64.b64encode(digest).decode(),
        "global_id": -239,
        "gen_utime": str(block.time),
        "start_lt": str(block.start_lt),
        "end_lt": str(block.end_lt),
        "masterchain_block_ref": _render_block_id(_MASTERCHAIN, block.seqno),
        "prev_blocks": [_render_block_id(workchain, block.seqno - 1)],
    }


def _render_block_id(workchain: int, seqno: int) -> Json:
    return {"workchain": workchain, "shard": SHARD, "seqno": seqno}

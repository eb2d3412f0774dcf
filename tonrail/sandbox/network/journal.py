"""The chain on disk: one line for each block, written before the API serves the block."""

import fcntl
from collections.abc import Iterator
from pathlib import Path

from pydantic_core import from_json, to_json

from tonrail.sandbox.network.messages import Json


class Journal:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise BlockingIOError(f"another sandbox network is using {path.parent}") from None

    def read(self) -> Iterator[Json]:
        self._file.seek(0)
        valid_length = 0
        for line in self._file:
            if line.endswith(b"\n"):
                valid_length += len(line)
                yield from_json(line)
        # SIGKILL can truncate the last line. That block was never served.
        self._file.truncate(valid_length)

    def append(self, block: Json, transactions: list[bytes]) -> None:
        head = to_json(block)[:-1]
        self._file.write(b'%b,"transactions":[%b]}\n' % (head, b",".join(transactions)))
        self._file.flush()

    def close(self) -> None:
        self._file.close()

"""The operator's own file of addresses that must never be paid or credited."""

import csv
import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from adapters.aml.deny_list_formats import iter_entries
from adapters.aml.deny_list_scanning import ACCOUNT_BYTES, pack_address
from adapters.text_decoding import decode_text
from workflows.errors import Unavailable

MAX_FILE_BYTES = 512 * 2**20


class DenyListUnavailable(Unavailable):
    reason = "deny_list_unavailable"


class AddressSet:
    """An immutable set of raw addresses, at 33 bytes each in sorted buckets."""

    def __init__(self, accounts: Iterable[bytes] = ()) -> None:
        self._buckets: dict[int, bytearray] = defaultdict(bytearray)
        for account in accounts:
            self._buckets[account[-1]] += account
        # Sorting one bucket at a time, in place, keeps peak memory near the final size.
        for bucket in self._buckets.values():
            data, offsets = bytes(bucket), range(0, len(bucket), ACCOUNT_BYTES)
            unique = {data[offset : offset + ACCOUNT_BYTES] for offset in offsets}
            bucket[:] = b"".join(sorted(unique))

    def __len__(self) -> int:
        return sum(map(len, self._buckets.values())) // ACCOUNT_BYTES

    def __contains__(self, raw_address: str | None) -> bool:
        if not raw_address:
            return False
        account = pack_address(raw_address)
        data = self._buckets.get(account[-1]) or bytearray()
        offsets = range(0, len(data), ACCOUNT_BYTES)
        index = bisect_left(offsets, account, key=lambda i: bytes(data[i : i + ACCOUNT_BYTES]))
        return data.startswith(account, index * ACCOUNT_BYTES)


class DenyList:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._version: tuple[int, ...] | None = None
        self._content: AddressSet | str = AddressSet()
        """The addresses, or what is wrong with this version of the file."""

    def get_addresses(self) -> AddressSet:
        """Return the addresses in the file as it is now, reloading it if it has changed."""
        with self._lock:
            try:
                if self._path is not None:
                    self._reload_if_changed(self._path)
            except OSError as error:
                raise DenyListUnavailable(f"deny list {self._path}: {error.strerror}") from None
            if isinstance(self._content, str):
                raise DenyListUnavailable(f"deny list {self._path}: {self._content}")
            return self._content

    def _reload_if_changed(self, path: Path) -> None:
        version = _get_version(path)
        if version == self._version:
            return
        # Release the old addresses first, so that two lists are never in memory.
        self._version, self._content = None, "it has not been read"
        try:
            self._content = _read_addresses(path)
        except (ValueError, csv.Error) as error:
            self._content = str(error)
        if _get_version(path) != version:
            self._content = "it changed while it was being read"
        self._version = version


def _get_version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read_addresses(path: Path) -> AddressSet:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB")
    # Addresses are ASCII, so an undecodable byte can only be in a name or a note.
    with path.open("rb") as file, decode_text(file, sample_bytes=2**16, errors="replace") as text:
        return AddressSet(iter_entries(text))

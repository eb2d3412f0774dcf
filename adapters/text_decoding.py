"""Decodes the text files that operators supply: payout files and deny lists."""

import io
import re
from typing import BinaryIO

lazy import chardet

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = ["cp1251", "cp1252"]
# Addresses are random letters, which would outweigh the few words that identify a code page.
_ADDRESS = re.compile(rb"[\w+/-]{40,}")


def decode_text(
    file: BinaryIO, encoding: str | None = None, *, sample_bytes: int = -1, errors: str = "strict"
) -> io.TextIOWrapper:
    """Return `file` as a text stream, in `encoding` or that of its first `sample_bytes`."""
    if encoding is None:
        sample = _ADDRESS.sub(b"", file.read(sample_bytes))
        file.seek(0)
        encoding = chardet.detect(
            sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS + _CODE_PAGES
        )["encoding"]
    return io.TextIOWrapper(file, encoding or "utf-8", errors)

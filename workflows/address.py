"""TON addresses. An account has several address formats; tonrail always uses the raw format."""

import base64
import binascii
import re
from dataclasses import dataclass
from functools import lru_cache

_RAW = re.compile(r"(0|-1):[0-9a-fA-F]{64}")
_FRIENDLY = re.compile(r"[A-Za-z0-9+/_-]{48}")
_LINK = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]{1,20}://|(?i:ton:)|[\w.-]{1,60}\.[a-z]{2,10}/")
_BOUNCEABLE, _NON_BOUNCEABLE, _TESTNET = 0x11, 0x51, 0x80


@dataclass(frozen=True, slots=True)
class Address:
    raw: str
    """`workchain:hex`, in lower case."""
    bounceable: bool | None = None
    """None for the raw format, which has no flags."""
    testnet: bool | None = None

    @staticmethod
    def parse(text: str) -> "Address":
        """Parse `text` in the raw or the user-friendly format, or raise ValueError."""
        return _parse_address(text.strip())


# Accepting one request parses its address several times, and requests arrive in thousands.
@lru_cache(maxsize=2048)
def _parse_address(text: str) -> Address:
    if _RAW.fullmatch(text):
        return Address(text.lower())
    if link := _LINK.match(text):
        raise ValueError(
            f"is a {link[0]} link, not an address: give the address inside it, "
            "with the amount and comment in their own fields"
        )
    if ":" in text:
        raise ValueError("a raw address is workchain 0 or -1, a colon and 64 hex digits")
    if not _FRIENDLY.fullmatch(text):
        raise ValueError("is not a TON address: expected 48 base64 characters or the raw form")
    data = base64.b64decode(text.replace("-", "+").replace("_", "/"))
    if data[34:] != _compute_checksum(data[:34]):
        raise ValueError("has a wrong checksum: a character is mistyped")
    tag = data[0] & ~_TESTNET
    if tag not in (_BOUNCEABLE, _NON_BOUNCEABLE):
        raise ValueError(f"has an unknown address tag 0x{tag:02x}")
    workchain = int.from_bytes(data[1:2], signed=True)
    if workchain not in (0, -1):
        raise ValueError(f"is in workchain {workchain}, which does not exist")
    return Address(f"{workchain}:{data[2:34].hex()}", tag == _BOUNCEABLE, bool(data[0] & _TESTNET))


def format_friendly_address(raw: str, *, bounceable: bool = False, testnet: bool = False) -> str:
    """Convert the address `raw` to the 48-character user-friendly format."""
    workchain, account = raw.split(":")
    tag = (_BOUNCEABLE if bounceable else _NON_BOUNCEABLE) | (_TESTNET if testnet else 0)
    data = bytes([tag]) + int(workchain).to_bytes(1, signed=True) + bytes.fromhex(account)
    return base64.urlsafe_b64encode(data + _compute_checksum(data)).decode()


def _compute_checksum(data: bytes) -> bytes:
    return binascii.crc_hqx(data, 0).to_bytes(2)

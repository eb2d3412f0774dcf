"""Finds the TON addresses in a piece of a deny list, and refuses any that is damaged."""

import binascii
import re

from workflows.address import Address

ACCOUNT_BYTES = 33
"""An account is packed as its workchain byte and its hash."""

# The checksum proves a friendly address, so it needs no delimiter on either side.
_ADDRESS = re.compile(
    r"[EUk0](?:Q[A-D]|f[89+/_-])[A-Za-z0-9+/_-]{45}|(?<!\d)(?:-1|0):[0-9a-fA-F]{64}(?![\w+-])"
)
_NEAR_MISS = re.compile(
    r"""(?<![\w+-])
    (?![0-9a-fA-F-]{20}|[\w+/-]{43}=)                           # hashes and ids are not addresses
    (?:
        -?\d+\ ?:\ ?[0-9a-fA-F]{16}\w*                          # begins like a raw address
      | (?:[EUk0]Q[A-D]|[EUk0]f[89+/_-])[\w+/-]{17,}            # begins like a friendly one
      | [EUk0]Q[A-D][\w+/-]*(?:\.\.\.|…)\w*                     # shortened, as explorers show it
      | (?i:[euk0][qf])[\w+/-]{44,48}(?![\w+/-])                # in the wrong letter case
    )
    | (?:-1|0):[0-9a-fA-F]{48}\w*                               # either form, after a letter
    | [EUk0]Q[A-D][\w+/-]{42,48}(?![\w+/=-])""",
    re.VERBOSE,
)
# In text with no address, a word of an address's length is a damaged one. Beside an address it
# is a transaction hash or the like.
_LONE_NEAR_MISS = re.compile(
    r"""(?<![0-9a-fA-Fx])[0-9a-fA-F]{48,}                       # raw, with a wrong start
      | (?<![\w+/-])(?:
            (?=[\w+/-]*[A-Z]{2})[\w+/-]{46,49}(?![\w+/-])       # friendly, with a wrong start
          | [EUk0][Qf][\w+/-]{0,20}[^\w+/-][\w+/-]{24,47}(?![\w+/-])  # broken in two
        )""",
    re.VERBOSE,
)
_STANDARD_BASE64 = bytes.maketrans(b"-_", b"+/")


def pack_address(address: str) -> bytes:
    workchain, account_hash = Address.parse(address).raw.split(":")
    return int(workchain).to_bytes(signed=True) + bytes.fromhex(account_hash)


def scan_text(text: str, line_number: int, *, beside_address: bool = False) -> list[bytes]:
    """Return the packed accounts in `text`. Raise ValueError if it has a damaged address."""
    accounts, remainder, start, position = [], "", 0, 0
    while match := _ADDRESS.search(text, position):
        if account := _decode_address(match[0]):
            accounts.append(account)
            remainder += f"{text[start : match.start()]} "
            start = position = match.end()
        else:
            position = match.start() + 1
    remainder += text[start:]
    if len(remainder) > 5:
        is_alone = not (accounts or beside_address)
        if damaged := _NEAR_MISS.search(remainder) or (
            is_alone and _LONE_NEAR_MISS.search(remainder)
        ):
            raise ValueError(
                f"line {line_number}: {damaged[0][:80]!r} looks like a mistyped TON address"
            )
    return accounts


def _decode_address(address: str) -> bytes | None:
    """Pack a match of `_ADDRESS`, or return None if its checksum is wrong.

    The pattern has checked the tag and the workchain, so this is faster than `Address.parse`.
    """
    if len(address) > 48:
        return (b"\0" if address[0] == "0" else b"\xff") + bytes.fromhex(address[-64:])
    data = binascii.a2b_base64(address.encode().translate(_STANDARD_BASE64))
    return None if binascii.crc_hqx(data, 0) else data[1:34]

import json
import string
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflows.address import Address, format_friendly_address

VECTORS = json.loads(Path(__file__).with_name("address_vectors.json").read_text())
FLAGS = {
    "bounceable": (True, False),
    "non_bounceable": (False, False),
    "testnet_bounceable": (True, True),
    "testnet_non_bounceable": (False, True),
}
raw_addresses = st.builds(
    "{}:{}".format, st.sampled_from([0, -1]), st.binary(min_size=32, max_size=32).map(bytes.hex)
)


@pytest.mark.parametrize("vector", VECTORS["valid"], ids=lambda vector: vector["raw"][:12])
def test_every_address_format_matches_the_official_library(vector):
    raw = vector["raw"]
    for name, (bounceable, testnet) in FLAGS.items():
        assert Address.parse(vector[name]) == Address(raw, bounceable, testnet)
        assert format_friendly_address(raw, bounceable=bounceable, testnet=testnet) == vector[name]
    assert Address.parse(vector["bounceable_std_base64"]).raw == raw
    assert Address.parse(raw.upper()) == Address(raw, None, None)


@pytest.mark.parametrize("vector", VECTORS["invalid"], ids=lambda vector: vector["why"])
def test_a_malformed_address_is_refused(vector):
    with pytest.raises(ValueError, match=r"address|checksum|workchain"):
        Address.parse(vector["input"])


@given(raw_addresses, st.booleans(), st.booleans(), st.text(" \t\r\n", max_size=2))
def test_address_with_whitespace_parses_to_its_account_and_flags(raw, bounceable, testnet, space):
    friendly_address = format_friendly_address(raw, bounceable=bounceable, testnet=testnet)
    assert Address.parse(space + friendly_address + space) == Address(raw, bounceable, testnet)
    assert Address.parse(space + raw + space).raw == raw


@given(raw_addresses, st.integers(0, 47), st.sampled_from(string.ascii_letters + string.digits))
def test_one_wrong_character_fails_the_checksum(raw, index, character):
    friendly_address = format_friendly_address(raw)
    character = "_" if character == friendly_address[index] else character
    with pytest.raises(ValueError, match="checksum"):
        Address.parse(friendly_address[:index] + character + friendly_address[index + 1 :])

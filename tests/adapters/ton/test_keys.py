import pytest
from nacl.signing import VerifyKey
from pytoniq_core.crypto.keys import mnemonic_to_private_key

from adapters.ton.keys import Key, generate_mnemonic
from tests.support.keys import MNEMONIC, derive_key_from_seed
from workflows.errors import ConfigurationError

WORDS = MNEMONIC.split()


def test_a_mnemonic_gives_the_key_that_another_library_derives():
    key = Key.from_mnemonic(MNEMONIC)
    assert key.public == mnemonic_to_private_key(WORDS)[0]
    assert VerifyKey(key.public).verify(b"batch", key.sign(b"batch")) == b"batch"


def test_case_and_spacing_do_not_matter():
    pasted = "  " + " \r\n\t".join(word.title() for word in WORDS) + "\n"
    assert Key.from_mnemonic(pasted).public == Key.from_mnemonic(MNEMONIC).public


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "has 0 words"),
        (WORDS[:12], "has 12 words"),
        ([*WORDS[:4], "abiliti", *WORDS[5:]], "word 5 .* misspelt"),
        (WORDS[::-1], "checksum"),
    ],
)
def test_a_bad_mnemonic_is_refused_without_showing_a_word(words, cause):
    with pytest.raises(ConfigurationError, match=cause) as refusal:
        Key.from_mnemonic(" ".join(words))
    assert not set(words) & set(str(refusal.value).split())


def test_a_key_prints_only_its_public_half():
    key = derive_key_from_seed(bytes(range(32)))
    assert f"{key} {key!r}" == " ".join([f"Key(public={key.public.hex()})"] * 2)


def test_new_mnemonics_are_valid_and_differ():
    assert (
        Key.from_mnemonic(generate_mnemonic()).public
        != Key.from_mnemonic(generate_mnemonic()).public
    )

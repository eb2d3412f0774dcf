import pytest

from workflows.deposits.comments import derive_comment, normalize_comment


def test_check_character_detects_any_single_typo():
    comments = {derive_comment(b"key", "account", str(index)) for index in range(2000)}
    alphabet = sorted(set("".join(comments)))
    assert len(comments) == 2000
    assert not set(alphabet) & set("01ILOU")
    # Changing one character changes this sum, which is the same for every comment.
    assert {sum(map(alphabet.index, comment)) % len(alphabet) for comment in comments} == {0}
    assert all(normalize_comment(comment) == comment for comment in comments)


def test_a_comment_depends_on_the_key_and_on_each_part_of_its_owner():
    owners = [(b"k", "a", "bc"), (b"k", "ab", "c"), (b"k", "bc", "a"), (b"l", "a", "bc")]
    comments = [derive_comment(*owner) for owner in [*owners, (*owners[0], 1)]]
    assert len(set(comments)) == 5
    assert derive_comment(*owners[0]) == comments[0]


@pytest.mark.parametrize(
    "text",
    ["abc2 kmx9", "\u00a0ABC2KMX9\ufffd", "\u200bABC2KMX9\ufeff", "ＡＢＣ２ＫＭＸ９", "авс2кмх9"],
)
def test_normalization_ignores_case_whitespace_and_homoglyphs(text):
    assert normalize_comment(text) == "ABC2KMX9"

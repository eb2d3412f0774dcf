import hashlib
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.aml import deny_list_formats
from adapters.aml.deny_list import DenyList, DenyListUnavailable
from workflows.address import format_friendly_address

FIRST = "0:b113a994b5024a16719f69139328eb759596c38a25f59028b146fecdc3621dfe"
SECOND = "-1:" + "3" * 64
ONE, TWO = format_friendly_address(FIRST), format_friendly_address(SECOND, bounceable=True)
VICTIM = format_friendly_address("0:" + "7c" * 32)


def assert_lists_both(addresses):
    assert (len(addresses), FIRST in addresses, SECOND in addresses) == (2, True, True)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("lists") / "deny.csv"

    def load(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return DenyList(path).get_addresses()

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1251"])
@pytest.mark.parametrize(
    "text",
    [
        f"{ONE}\n{TWO}",
        f"# Список\r\n\r\n  {FIRST.upper()}  # fraud\r\n{SECOND}\r\n",
        f'Blocked wallets\n\nname;address;added\nМошенник;"{ONE}";2026-01-02 10:00\nx;{TWO};\n',
        f"#,address\r#1,{ONE}\r#N/A,{TWO}\r",
        f"{ONE.replace('_', '/')}\t{TWO}\n",
        f"https://tonviewer.com/{ONE}?tab=1\nton://transfer/{TWO}\n",
        f"{ONE},0f8{'a' * 61}\n{TWO},EQA{'b' * 40}=\n0x{'ab' * 20},an address of another chain\n",
        f"{ONE}\n{TWO}\n# removed: 0:{'1' * 64}\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_addresses(load, text, encoding):
    assert_lists_both(load(text, encoding))


@pytest.mark.parametrize(
    "text",
    [
        f"\x1b[32m{ONE}\x1b[0m\n\x1b[1m{SECOND}\n",
        json.dumps({"text": f"blocked:\n{ONE}\n{SECOND}"}),
        f"list=a%2C{ONE}%0A{TWO}",
        f"case17{ONE}and{TWO}end",
        f"UQA{ONE}{TWO}",
        json.dumps([ONE.replace("_", "/"), TWO]).replace("/", "\\/"),
    ],
)
def test_an_address_needs_no_delimiter(load, text):
    assert_lists_both(load(text))


@pytest.mark.parametrize("note", [f"imitates {VICTIM}, a real wallet", f"from {VICTIM[:8]}..."])
@pytest.mark.parametrize(
    "template",
    [
        'address,comment\n$1,"$note"\n$2,\n',
        'Report\n\nWhy;Wallet address\n"$note";$1\n"two\nlines $note";$2\n',
        'address,related,details\n$1,$2,"$note"\n',
        'name,address,note\nx,$1,"$note"\n$2 appended by hand\n',
        '[{"why": "$note", "address": "$1", "meta": {"a": "$note"}}, {"wallet": "$2"}]',
        '{"address": "$1", "comment": "$note"}\n{"text": "also $2"}\n',
        '{"$1": "$note", "$2": ""}',
        'Export\n[{"address": "$1", "note": "$note"}, "$2"]',
        '{"address": "$1", "linked": ["$2"], "description": "$note"}',
        "- address: $1\n  comment: $note\n- address: $2\n",
    ],
)
def test_a_note_beside_an_address_field_is_not_an_entry(load, template, note):
    assert_lists_both(load(template.replace("$1", ONE).replace("$2", TWO).replace("$note", note)))


def test_an_unclosed_quote_hides_no_entry(load):
    assert_lists_both(load(f'address,note\n{ONE},"open\n{TWO},x\n'))


@pytest.mark.parametrize("damaged", [ONE[:-1], f"{ONE[:8]}...", ONE[:-4] + "AAAA", FIRST[2:]])
@pytest.mark.parametrize(
    "template", ["address,note\n$1,x\n$2,x", '[\n{"address": "$1"},\n{"address": "$2"}]']
)
def test_a_damaged_address_field_is_refused_with_its_line(load, template, damaged):
    with pytest.raises(DenyListUnavailable, match="line 3"):
        load(template.replace("$1", TWO).replace("$2", damaged))


@pytest.mark.parametrize("as_json", [False, True])
def test_a_long_list_is_streamed_into_little_memory(tmp_path, monkeypatch, as_json):
    monkeypatch.setattr(deny_list_formats, "_CHUNK_LENGTH", 5000)
    raw = [f"0:{hashlib.sha256(bytes(str(n), 'ascii')).hexdigest()}" for n in range(20_000)]
    listed = list(map(format_friendly_address, raw[1000:]))
    records = [{"note": f"not {VICTIM}", "address": address} for address in listed]
    path = tmp_path / "deny.txt"
    path.write_text(json.dumps(records) if as_json else "\n".join(listed + raw[-5:]))
    DenyList(path).get_addresses()  # Loads the charset detector's tables.
    tracemalloc.start()
    addresses = DenyList(path).get_addresses()
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert retained_bytes < 50 * len(listed)
    assert len(addresses) == len(listed)
    assert [address for address in raw if address in addresses] == raw[1000:]


@pytest.mark.parametrize(
    "mistake",
    [
        ONE.lower(),
        ONE.upper(),
        f"{ONE[:24]} {ONE[24:]}",
        f"{ONE[:6]}...{ONE[-4:]}",
        f"\\n{ONE[:-1]} {TWO}",
        f"x{FIRST[:-1]} {TWO}",
        "Е" + format_friendly_address(FIRST, bounceable=True)[1:],
        FIRST[:-1],
        FIRST + "0",
        FIRST[2:],
        "1" + FIRST[1:],
        f"{TWO},{ONE[:-1]}",
    ],
)
def test_a_mistyped_address_is_refused_with_its_line(load, mistake):
    with pytest.raises(DenyListUnavailable, match="line 2"):
        load(f"{TWO}\n{mistake}\n")


@given(
    account=st.binary(min_size=32, max_size=32),
    raw=st.booleans(),
    index=st.integers(0, 65),
    removed=st.integers(0, 1),
    typed=st.text("AQaz019_- .,", max_size=1),
)
def test_no_typo_makes_a_line_vanish(load, account, raw, index, removed, typed):
    spelling = f"0:{account.hex()}" if raw else format_friendly_address(f"0:{account.hex()}")
    index %= len(spelling)
    try:
        addresses = load(f"{TWO}\n{spelling[:index]}{typed}{spelling[index + removed :]}\n")
    except DenyListUnavailable:
        return
    assert len(addresses) == 2


@pytest.mark.parametrize("text", ["", "name,address\n", "PK\3\4\0\0\0\1\xff"])
def test_an_emptied_or_wrong_file_is_not_an_empty_list(load, text):
    with pytest.raises(DenyListUnavailable):
        load(text)


def test_no_file_or_only_comments_is_an_empty_list(load):
    assert len(DenyList(None).get_addresses()) == len(load("# Nobody yet.\n")) == 0


def test_the_list_follows_its_file_and_is_read_only_when_that_changes(tmp_path):
    path = tmp_path / "deny.txt"
    deny_list = DenyList(path)
    path.write_text(ONE)
    assert deny_list.get_addresses() is deny_list.get_addresses()
    path.write_text(f"{ONE}\n{TWO[:-1]}")
    for _ in range(2):
        with pytest.raises(DenyListUnavailable, match="line 2"):
            deny_list.get_addresses()
    path.write_text(f"{ONE}\n{TWO}")
    assert_lists_both(deny_list.get_addresses())
    path.unlink()
    with pytest.raises(DenyListUnavailable, match="No such file"):
        deny_list.get_addresses()

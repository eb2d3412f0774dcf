import datetime
import zipfile

import pytest

from tonrail.payouts.parsing import tables
from tonrail.payouts.parsing.reading import Options, read_payout
from tonrail.payouts.parsing.tables import UnreadableFile
from workflows.money import TON, USDT

CLEAN = "address,amount,currency,comment\n{0},1250.5,TON,Премия за май\n{1},2,USDT,\n"
HEADER = ["address", "amount", "currency", "comment"]


def read(path, **options):
    return read_payout(path, [TON, USDT], Options(**{"account": "shop", **options}))


def read_requests(path, **options):
    payout = read(path, **options)
    assert payout.problems == []
    return [row.request for row in payout.rows]


@pytest.fixture
def expected(addresses):
    first = {"address": addresses[0], "amount": "1250.5", "comment": "Премия за май"}
    second = {"address": addresses[1], "amount": "2"}
    return [
        {"account": "shop", "currency": "TON", **first},
        {"account": "shop", "currency": "USDT", **second},
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1250.5", "1 250,5"),
        "May payout, final\nAmount,1252.5,Currency,TON\n\n" + CLEAN + ",,,\nPrepared by Olga\n",
        CLEAN + "Total,1252.5,,\n",
        CLEAN + ",1252.5,,\n",
        CLEAN.replace("{1}", "address,amount,currency,comment\n{1}"),
        ' ADDRESS , Amount ,Currency,Memo (optional)\n {0} , "1,250.5" ,ton, Премия\u00a0за май\n'
        "\n{1}\u200b,2,usd₮\n",
        "№;Получатель;Кошелёк;Сумма;Комментарий\n1;Иван;{0};1250,5 TON;Премия за май\n"
        "2;Анна;{1};2 USDT;\n;Итого;;1252,5;\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(save, expected, text):
    assert read_requests(save(text)) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1251"])
def test_cyrillic_survives_the_usual_encodings(save, expected, encoding):
    assert read_requests(save(CLEAN, encoding=encoding)) == expected


@pytest.mark.parametrize(
    ("comment", "encoding"), [("Café", "cp1252"), ("€5", "cp1252"), ("Зарплата", "mac_cyrillic")]
)
def test_a_code_page_that_is_hard_to_tell_is_never_misread(save, comment, encoding):
    path = save(CLEAN.replace("Премия за май", comment), encoding=encoding)
    guessed = read(path)
    if guessed.problems:
        assert "--encoding" in guessed.problems[0].cause
    else:
        assert guessed.rows[0].request["comment"] == comment
    assert read_requests(path, encoding=encoding)[0]["comment"] == comment


def test_a_bare_list_needs_no_header(save):
    found = read_requests(save("{0};1,5\n{1};2\n"), currency="ton")
    assert [(request["amount"], request["currency"]) for request in found] == [
        ("1.5", "TON"),
        ("2", "TON"),
    ]


def test_the_amounts_title_names_the_currency(save):
    assert read_requests(save("wallet,Amount (USDT)\n{0},5\n"))[0]["currency"] == "USDT"
    (problem,) = read(save("wallet,Amount USDT\n{0},5\n"), currency="TON").problems
    assert problem.cause == "is given as both 'USDT' and 'TON'"


def test_the_user_can_say_what_a_column_is(save):
    path = save("Who,Amount,Net,Coment\n{0},9,5,x\n")
    columns = {"who": "address", "Net": "amount", "Coment": "ignore"}
    payout = read(path, currency="TON", columns=columns)
    assert payout.rows[0].request["amount"] == "5"
    assert payout.ignored_columns == ["'Amount'", "'Coment'"]


def test_opening_balances_are_transfers_from_the_treasury(save):
    path = save("account,currency,amount\nalice,TON,5\nbob,TON,\nTotal,,5\n")
    payout = read(path, account=None, opening_balances=True)
    assert payout.kind == "transfer"
    assert [row.request for row in payout.rows] == [
        {"account": "treasury", "to_account": "alice", "currency": "TON", "amount": "5"}
    ]
    assert payout.problems == [(3, "amount", "is empty")]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('{2},"1,000",TON,', "could be 1 or 1000"),
        ("{2},,TON,", "is empty"),
        (",7,TON,", "is empty"),
        ("{2};7;TON", "is empty"),
        ("{2},7,,", "--currency"),
        ("{2},7 USDT,TON,", "both 'TON' and 'USDT'"),
        ("{2},7,5,TON,", "one amount or two cells"),
        ("{2},7,TON,one, two", "no title above it"),
        ("{2},7,TON,1.23457E+15", "shortened"),
        ("{2},7,TON,#N/A", "spreadsheet error"),
        ("{2},7,TON,?????? ?? ???", "lost letters"),
        ("{2},7,TON,\x1b[2J", "control character"),
        ("Total,2000,,", "not of the rows above"),
    ],
)
def test_an_invalid_row_is_reported_by_its_number(save, row, cause):
    (problem,) = read(save(f"Title\n\n{CLEAN}{row}\n")).problems
    assert problem.row == 6
    assert cause in problem.cause


def test_a_payment_sorted_above_the_header_is_not_taken_for_a_title(save):
    assert read(save("{2},7,TON,\n" + CLEAN)).problems == [
        (1, None, "looks like a payment, but is above the header")
    ]


def test_an_account_column_must_agree_with_the_option(save):
    (problem,) = read(save("account,address,amount\nalice,{0},5\n"), currency="TON").problems
    assert problem.cause == "is given as both 'alice' and 'shop'"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("address,amount\n", "no payments"),
        ("{0},5,1234\n", "column 2 and column 3 could both be the amount"),
        ("address,currency\n{0},TON\n", "no column is the amount"),
        ("address,amount,sum\n{0},5,6\n", "could both be the amount"),
        ("address,amount,Exchange memo\n{0},5,1\n", "may be the comment"),
        ("address,amount,to_account\n{0},5,bob\n", "both accounts"),
        ('address,amount,name\n{0},5,"a\n{1},5,b\n{2},5,c"\n', "row 2 opens a quote"),
        ("status,address,amount,operation_id\nrejected,{0},5,op\n", "result file"),
        ("PK\x03\x04 and no more", "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(save, text, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read(save(text))


def test_files_past_the_limits_are_refused(save, tmp_path, monkeypatch):
    with (tmp_path / "large.csv").open("wb") as large:
        large.truncate(tables.MAX_FILE_BYTES + 1)
    with pytest.raises(UnreadableFile, match="larger than"):
        read(tmp_path / "large.csv")
    monkeypatch.setattr(tables, "MAX_ROWS", 2)
    with pytest.raises(UnreadableFile, match="more than 2 rows"):
        read(save(CLEAN))


def test_a_workbook_reads_like_a_clean_file(save_workbook, addresses, expected):
    def add_notes(sheet):
        sheet.parent.create_sheet("Notes", 0).append(["Read me first"])

    rows = [[addresses[0], 1250.5, "TON", "Премия за май"], [], [addresses[1], "2", "USDT"]]
    assert read_requests(save_workbook([["May"], HEADER, *rows], add_notes)) == expected


def test_number_cells_are_read_as_the_sheet_shows_them(save_workbook, addresses):
    def set_padded_format(sheet):
        sheet["D3"].number_format = "00000"

    rows = [[addresses[0], 1.1 * 3, "TON", 104577], [addresses[1], 1234567.123456789, "TON", 42]]
    found = read_requests(
        save_workbook([HEADER, *rows, [addresses[2], 1e-05, "TON", "0"]], set_padded_format)
    )
    assert [(request["amount"], request["comment"]) for request in found] == [
        ("3.3", "104577"),
        ("1234567.123456789", "00042"),
        ("0.00001", "0"),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda sheet: sheet.cell(3, 2, datetime.date(2027, 5, 1)), "date"),
        (lambda sheet: setattr(sheet["B3"], "number_format", "0%"), "percentage"),
        (lambda sheet: sheet.cell(3, 4, 1234567890123450000), "lost digits"),
        (lambda sheet: sheet.cell(3, 4, "=B3"), "no value yet"),
        (lambda sheet: sheet.merge_cells("D2:D3"), "merged"),
        (lambda sheet: setattr(sheet.row_dimensions[3], "hidden", True), "hidden"),
    ],
)
def test_a_cell_that_is_not_what_it_seems_is_reported(save_workbook, addresses, change, cause):
    rows = [HEADER, [addresses[0], 1, "TON", "memo"], [addresses[1], 2, "TON"]]
    (problem,) = read(save_workbook(rows, change)).problems
    assert problem.row == 3
    assert cause in problem.cause


def test_two_sheets_of_payments_need_a_choice(save_workbook, addresses):
    def add_june(sheet):
        sheet.parent.create_sheet("June").append([addresses[1], 7, "TON"])

    path = save_workbook([HEADER, [addresses[0], 1, "TON"]], add_june)
    with pytest.raises(UnreadableFile, match="'Sheet', 'June' all hold payments"):
        read(path)
    assert read_requests(path, sheet="june")[0]["amount"] == "7"


def test_a_workbook_that_understates_its_size_loses_no_rows(save_workbook, addresses, tmp_path):
    path = save_workbook([HEADER, [addresses[0], 1, "TON"], [addresses[1], 2, "TON"]])
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "small.xlsx", "w") as target:
        assert b'ref="A1:D3"' in source.read("xl/worksheets/sheet1.xml")
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'ref="A1:D3"', b'ref="A1:D2"'))
    assert len(read_requests(tmp_path / "small.xlsx")) == 2


def test_a_workbook_whose_entities_expand_without_end_is_refused(save_workbook, tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    sheet = f'<!DOCTYPE w [<!ENTITY e0 "{"x" * 100}">{entities}]><worksheet>&e9;</worksheet>'
    path = save_workbook([HEADER])
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "huge.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, sheet if name.endswith("sheet1.xml") else source.read(name))
    with pytest.raises(UnreadableFile, match="amplification"):
        read(tmp_path / "huge.xlsx")

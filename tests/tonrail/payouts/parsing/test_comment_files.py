"""Files of existing deposit comments, as people save them."""

import openpyxl
import pytest

from tonrail.payouts.parsing.deposit_comments import read_comment_file
from tonrail.payouts.parsing.reading import Options
from tonrail.payouts.parsing.tables import UnreadableFile

EXPECTED = [("alice", "alice", "00123"), ("pool", "Иван Петров", "77301")]


@pytest.fixture
def read_file(tmp_path):
    def read_file(text, encoding="utf-8", **options):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return read_comment_file(tmp_path / "file", Options(**options))

    return read_file


def list_rows(parsed):
    assert parsed.problems == []
    return [comment[1:] for comment in parsed.comments.values()]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("account,customer,comment\nalice,,00123\npool,Иван Петров,77301\n", "utf-8"),
        ("Выгрузка\r\n\r\nСчёт;Клиент;Мемо\r\nalice;;00123\r\npool;Иван Петров;77301", "cp1251"),
        ('Memo\tName\tAccount\tCustomer\n="00123"\tA\talice\n77301\t\tpool\tИван Петров', "utf-16"),
    ],
)
def test_variants_of_a_file_give_the_same_rows(read_file, text, encoding):
    assert list_rows(read_file(text, encoding)) == EXPECTED


def test_a_workbook_gives_the_same_rows(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [
        ("account", "customer", "comment"),
        ("alice", None, 123),
        (*EXPECTED[1][:2], 77301),
    ]:
        workbook.active.append(row)
    workbook.active["C2"].number_format = "00000"
    workbook.save(tmp_path / "file.xlsx")

    assert list_rows(read_comment_file(tmp_path / "file.xlsx", Options())) == EXPECTED


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("bob,a b", "another customer's comment"),
        ("alice,other", "already has the comment 'AB'"),
        ("bob,1042.0", "formatted number"),
        ('"1,042",x', "formatted number"),
        ("bob,1.23457E+15", "shortened by a spreadsheet"),
        ("bob,", "is empty"),
        ("bob,x,,y", "no title above it"),
        ('bob,x,"Bob\ncarol,y,Carol', "open a quote"),
    ],
)
def test_a_doubtful_row_is_a_problem(read_file, row, cause):
    [problem] = read_file(f"account,comment,name\nalice,AB,Alice\n{row}\n").problems

    assert problem.row == 3
    assert cause in problem.cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("alice,1\n", "no header"),
        ("account,comment\n", "no comments"),
        ("account,memo,comment\nalice,1,2\n", "two titles for the comment"),
        ("account,custmer,comment\npool,ann,2\n", "may be the customer"),
        ("customer,comment\nann,2\n", "--account"),
    ],
)
def test_an_ambiguous_file_is_refused(read_file, text, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read_file(text)

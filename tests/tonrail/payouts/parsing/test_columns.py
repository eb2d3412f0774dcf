import csv
import random

import pytest

from tonrail.payouts.parsing.reading import Options, read_payout
from tonrail.payouts.parsing.tables import UnreadableFile
from workflows.address import format_friendly_address
from workflows.money import TON, USDT, Currency

MASTER = format_friendly_address(USDT.master, bounceable=True)


def read_file(path, currencies=(TON, USDT), **options):
    return read_payout(path, currencies, Options(account="shop", **options))


def list_payments(path, **options):
    payout = read_file(path, **options)
    assert payout.problems == []
    names = ("amount", "currency", "comment")
    return [" ".join(filter(None, map(row.request.get, names))) for row in payout.rows]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{0},7.5,TON,June\n{1},2,USDT", ["7.5 TON June", "2 USDT"]),
        (f"{{0}},7,{MASTER},880123\n{{1}},2,gram,", ["7 USDT 880123", "2 TON"]),
        ("sep=;\nusdt;7;{0}", ["7 USDT"]),
        (f"token_address,receiver,amount\n{USDT.master},{{0}},7", ["7 USDT"]),
        (f"Symbol,Master,Payee,Amount\nUSDT,{MASTER},{{0}},7", ["7 USDT"]),
        ("Wallet,Amount to Send,Coin,Network\n{0},7,USDT,TON", ["7 USDT"]),
        ("Address,Amount (USD),Amount in crypto,cryptoCurrency\n{0},35,7,TON", ["7 TON"]),
        ("Dirección,payoutAmount,Moneda\n{0},7,USDT", ["7 USDT"]),
        ("Address,amount_gram\n{0},7", ["7 TON"]),
        ("ФИО;Кошелёк;Сумма к выплате, USDT\nИван Петров;{0};7", ["7 USDT"]),
        (
            "Affiliate ID,Full name,Kontakt,Erstellt,Clicks,Share,Status,Payout address,"
            "Order amount,Amount due (TON)\n"
            "10442,Ann Lee,a@example.com,2027-01-05,1200,12%,PAID,{0},90,7",
            ["7 TON"],
        ),
        ("address,amount,asset,memo,Abteilung\n{0},7,TON,880123,Vertrieb", ["7 TON 880123"]),
    ],
)
def test_other_tools_layouts_need_no_option(save, text, expected):
    assert list_payments(save(text)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Nr,Wallet\n7,{0}", "no column is the amount"),
        ("Empfänger,Punkte\n{0},7", "no column is the amount"),
        ("Winners,\n7,{0}", "no column is the amount"),
        ("address,Fee amount\n{0},7", "no column is the amount"),
        ("payee,Amount in EUR\n{0},7", "'Amount in EUR' is in EUR"),
        ("payee,amount_chf\n{0},7", "no column is the amount"),
        ("address,Amount ($)\n{0},7", r"is in \$"),
        ("address,amountNano\n{0},7", "'amountNano' is in NANO"),
        ("address,Amount,Amount to send\n{0},7,6", "could both be the amount"),
        ("Wallet,To,Amount\n{0},{1},7", "could both be the address"),
        ("Sender,To,Amount\n{0},ann.ton,7", "'Sender' may be the address"),
        ("address,amount,Währung\n{0},7,BTC", "'Währung' may be the currency"),
        ("address,amount,Type\n{0},7,btc", "may be the currency"),
        ("address,amount,Fee unit\n{0},7,TON", "may be the currency"),
        ("address,amount,Token name\n{0},7,Notcoin", "may be the currency"),
        (f"address,amount,currency,jetton\n{{0}},7,TON,{MASTER}", "could both be the currency"),
        ("address,amount,Payment ID\n{0},7,\n{1},7,880123", "'Payment ID' may be the comment"),
        ("address,amount,Verwendungszweck\n{0},7,Miete", "may be the comment"),
        ("address,amount,comment,extra\n{0},7,June,880123", "'extra' may be the comment"),
        ("address,amount,\n{0},7,880123", '--column "3=comment"'),
        ("address,amount,Deduct fee\n{0},7,yes", "may be the fee_included"),
        ("{0},7,June", "column 3 may be the comment"),
        ("{0},7,TON,June, July", "column 5 may be the comment"),
    ],
)
def test_a_column_that_could_change_a_payment_is_not_guessed(save, text, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read_file(save(text), currency="TON")


def test_one_row_with_another_currency_is_enough_to_refuse(save):
    path = save("address,amount,Einheit\n" + "{0},1,\n" * 500 + "{1},2,USDT\n")
    assert read_file(path, currency="TON").problems == [
        (502, "currency", "is given as both 'USDT' and 'TON'")
    ]


def test_a_column_is_chosen_by_its_number(save):
    columns = {"1": "ignore", "3": "amount", "4": "comment"}
    for text in ("1,{0},7,880123", "序号,地址,数量,备注\n1,{0},7,880123"):
        assert list_payments(save(text), currency="TON", columns=columns) == ["7 TON 880123"]
    with pytest.raises(UnreadableFile, match="from 1 to 2"):
        read_file(save("{0},7"), columns={"3": "comment"})
    with pytest.raises(UnreadableFile, match="is in USD"):
        read_file(save("address,Net USD\n{0},7"), currency="TON", columns={"2": "amount"})


def test_gram_is_a_jetton_if_one_is_configured_under_that_code(save):
    currencies = (TON, Currency("GRAM", 9, "0:" + "5" * 64))
    assert list_payments(save("{0},7,GRAM"), currencies=currencies) == ["7 GRAM"]


def test_an_unconfigured_master_address_is_named(save, addresses):
    (problem,) = read_file(save("address,amount,asset\n{0},7,{1}")).problems
    assert problem.cause == f"{addresses[1]} is not the master address of a configured jetton"


def test_an_opening_balance_of_zero_is_skipped(save):
    path = save("account,currency,amount\nann,TON,0.00\nbob,TON,5\ncy,,0\n")
    payout = read_file(path, opening_balances=True)
    assert ([row.number for row in payout.rows], payout.skipped_rows) == ([3], [2, 4])
    assert payout.problems == []


def test_retitling_adding_or_reordering_columns_never_changes_a_payment(tmp_path, addresses):
    generator, path, accepted_count = random.Random(15), tmp_path / "payout.csv", 0
    unfamiliar_titles = ["", "Value", "Ticker", "ExtraId", "payload", "Betrag", "备注", "Field 7"]
    unfamiliar_titles += ["Kennung", "Reference", "to", "Note", "Итог"]
    extra_columns = [
        ("ID", ["101", "102"]),
        ("Name", ["Ann Lee", "Bob"]),
        ("Affiliate ID", ["55012", "55013"]),
        ("Network", ["TON", "TON"]),
        ("Amount (USD)", ["40", "2.01"]),
        ("Fee", ["0.05", "1"]),
        ("Created", ["2027-01-05", "2027-01-06"]),
        ("Refund", [addresses[2], addresses[3]]),
    ]
    for _ in range(600):
        fields = {
            "address": [addresses[0], addresses[1]],
            "amount": ["7.5", "2"],
            "currency": generator.choice([["TON", "USDT"], ["USDT", "USDT"], ["TON", "TON"]]),
            "comment": generator.choice([["880123", ""], ["", "June bonus"], ["7", "a1b2"]]),
        }
        expected = [
            {
                "account": "shop",
                **{name: cells[row] for name, cells in fields.items() if cells[row]},
            }
            for row in range(2)
        ]
        columns = [
            (generator.choice(unfamiliar_titles) if generator.random() < 0.3 else name, cells)
            for name, cells in fields.items()
        ] + generator.sample(extra_columns, generator.randrange(3))
        generator.shuffle(columns)
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(
                zip(*([title, *cells] for title, cells in columns), strict=True)
            )
        try:
            payout = read_file(path, currency=generator.choice([None, None, "TON"]))
        except UnreadableFile:
            continue
        if not payout.problems:
            accepted_count += 1
            assert [row.request for row in payout.rows] == expected, columns
    assert accepted_count > 100

from tonrail.payouts.checking import Allowance, Payment
from tonrail.payouts.limits import find_rows_over_limits
from workflows.money import TON


def find_rows(*allowances_by_row):
    request = {"currency": "TON", "amount": "2"}
    payments = [
        Payment(row, request, (), "", 0, 0, None, allowances)
        for row, allowances in enumerate(allowances_by_row, start=1)
    ]
    return list(find_rows_over_limits(payments, {"TON": TON}))


def test_each_counter_has_its_own_count():
    ann, bob = [Allowance("ann", None, 1)], [Allowance("bob", None, 1)]

    assert find_rows(ann, bob, ann, []) == [3]


def test_a_row_counts_once_under_two_limits_of_one_counter():
    allowances = [Allowance("ann", "4", None), Allowance("ann", "100", 5)]

    assert find_rows(allowances, allowances, allowances) == [3]

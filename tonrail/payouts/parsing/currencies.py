"""The names under which a file may give a currency."""

from collections.abc import Iterable, Mapping

from tonrail.payouts.parsing.tables import is_address
from workflows.address import Address
from workflows.money import TON, Currency


def index_currency_codes(currencies: Iterable[Currency]) -> dict[str, str]:
    """Map each currency's code and raw master address, and the ticker GRAM, to its code."""
    codes = {"GRAM": TON.code}
    for currency in currencies:
        codes[currency.code] = codes[currency.master or currency.code] = currency.code
    return codes


def resolve_currency(text: str, currency_codes: Mapping[str, str]) -> str:
    """Return the code of the currency that `text` names, or `text` if it names none."""
    if is_address(text):
        try:
            return currency_codes.get(Address.parse(text).raw, text)
        except ValueError:
            return text
    code = text.upper().replace("₮", "T")
    return currency_codes.get(code, code)

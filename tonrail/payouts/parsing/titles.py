"""What a column's title says. An unknown word never selects a column or dismisses one."""

import difflib
import re
from collections.abc import Mapping

_TITLES = {
    "address": "address, wallet, wallet address, ton address, ton wallet, recipient address, "
    "destination address, to address, адрес, кошелек, адрес кошелька, адрес получателя",
    "to_account": "to account, счет получателя",
    "amount": "amount, sum, сумма",
    "currency": "currency, asset, token, coin, валюта, токен, монета",
    "comment": "comment, comments, memo, tag, memo tag, tag memo, destination tag, "
    "комментарий, мемо, тег",
    "account": "account, from account, счет",
    "customer": "customer, customer id, клиент",
    "fee_included": "fee included, комиссия включена",
}
FIELDS = tuple(_TITLES)
_FIELD_BY_TITLE = {
    title.replace(" ", ""): name for name, titles in _TITLES.items() for title in titles.split(",")
}
# Words that leave an amount the amount to pay, unlike `fee`, `order` or `tax`.
_PAYMENT_WORD = re.compile(
    r"to|be|in|of|send|sent|pay|payable|payout|payment|transfer|withdraw(al)?|due|required"
    r"|crypto(currency)?|(token|coin|jetton|asset)s?|в|к|для|выплат.|оплат.|перевод.?|вывод.?"
)
FOREIGN_UNIT = re.compile(
    r"[$€£₽¥₴₹]|usd[ct]?|eur|rub|руб(л\w+)?|btc|eth|fiat|nano(ton|gram)?s?|raw|wei|cents|units",
    re.I,
)
_IDENTIFIER_WORD = re.compile(r"id|no|nr|number|code|count|номер|код")
# Nouns that describe the payee or the report, and so are never a payment's comment.
_DESCRIPTIVE_WORD = re.compile(
    r"""(\w*name|nom|nombre|nome|nick|login|handle|user|affiliate|partner|publisher|employee
      |member|player|client|vendor|payee|recipient|receiver|beneficiary|manager|company|team
      |department|role|position|project|campaign|program|offer|source|category|type|method|tier
      |level|rank|status|country|region|city|e?mail|phone|telegram|date|time|period|month|year
      |row|line|index|click|lead|referral|conversion|sale|order|hour|point|score|rate|fee
      |commission|revenue|balance|network|(block)?chain|hash|txid)s?
      |имя|фио|фамилия|ник|логин|(получател|пользовател|сотрудник|партнер).?|отдел|должность
      |проект|статус|страна|город|почта|телефон|дата|период|месяц|сеть""",
    re.VERBOSE,
)
_NETWORK_WORD = re.compile(r"network|(block)?chain|сеть")
_SENDER_WORD = re.compile(r"from|sender|payer|source|refund|от|отправител.")
_FEE_WORD = re.compile(r"fees?|комисси.")


def split_words(title: object) -> list[str]:
    """Return the lower-case words and currency signs of `title`, splitting camelCase."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(title)).replace("₮", "T")
    return re.findall(r"[^\W_]+|[$€£₽¥₴₹]", text.casefold().replace("ё", "е"))


def normalize_title(title: object) -> str:
    return "".join(split_words(title))


def get_field(title: object, currency_codes: Mapping[str, str]) -> str | None:
    """Return the field that `title` names, such as `comment` for `Memo (optional)`."""
    if not isinstance(title, str) or len(title) > 60:
        return None
    if mentions_amount(title):
        return None if list_unknown_words(title, currency_codes) else "amount"
    unqualified = re.split(r"[(\[,]", title)[0]
    return _FIELD_BY_TITLE.get(normalize_title(title)) or _FIELD_BY_TITLE.get(
        normalize_title(unqualified)
    )


def mentions_amount(title: object) -> bool:
    return any(_FIELD_BY_TITLE.get(word) == "amount" for word in split_words(title))


def list_unknown_words(amount_title: str, currency_codes: Mapping[str, str]) -> list[str]:
    """Return the words that may make `amount_title` something other than the amount to pay."""
    return [
        word
        for word in split_words(amount_title)
        if _FIELD_BY_TITLE.get(word) != "amount"
        and word.upper() not in currency_codes
        and not _PAYMENT_WORD.fullmatch(word)
    ]


def find_foreign_unit(amount_title: str, currency_codes: Mapping[str, str]) -> str | None:
    """Return a unit in `amount_title` that is not a configured currency, such as USD or nano."""
    tickers = [] if amount_title.isupper() else re.findall(r"[A-Z]{3,5}", amount_title)
    for word in list_unknown_words(amount_title, currency_codes):
        if FOREIGN_UNIT.fullmatch(word) or word.upper() in tickers:
            return word.upper()
    return None


def resembles_field(title: object, name: str) -> bool:
    """Return whether `title` or one of its words is close to a title of the field `name`."""
    known_titles = [known for known, field in _FIELD_BY_TITLE.items() if field == name]
    words = (normalize_title(title), *split_words(title))
    return any(difflib.get_close_matches(word, known_titles, cutoff=0.82) for word in words)


def is_descriptive(title: object) -> bool:
    """Return whether `title` describes the payee or the report: `Affiliate ID`, not `Extra ID`."""
    words = split_words(title)
    nouns = [word for word in words if not _IDENTIFIER_WORD.fullmatch(word)]
    return bool(_DESCRIPTIVE_WORD.fullmatch(nouns[-1])) if nouns else title != ""


def mentions_sender(title: object) -> bool:
    return any(map(_SENDER_WORD.fullmatch, split_words(title)))


def mentions_fee(title: object) -> bool:
    return any(map(_FEE_WORD.fullmatch, split_words(title)))


def mentions_network(title: object) -> bool:
    return any(map(_NETWORK_WORD.fullmatch, split_words(title)))

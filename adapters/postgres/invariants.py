"""Configuration values that are recorded once, and that every later process must match."""

from collections.abc import Iterable, Mapping

from adapters.postgres.database import Queryable, Transaction, dump_json
from workflows.errors import ConfigurationError
from workflows.money import Currency


def pin_values(transaction: Transaction, values: Mapping[str, str]) -> None:
    """Record the new `values`, and raise `ConfigurationError` if a recorded one differs.

    The error rolls `transaction` back, so a rejected configuration records nothing.
    """
    transaction.execute(
        """INSERT INTO deployment_invariants (name, value)
           SELECT key, value FROM jsonb_each_text(%(values)s) ORDER BY key
           ON CONFLICT DO NOTHING""",
        values=dump_json(values),
    )
    verify_values(transaction, values)


def pin_currency(transaction: Transaction, currency: Currency) -> None:
    pin_values(transaction, _describe_currencies([currency]))


def verify_currencies(database: Queryable, currencies: Iterable[Currency]) -> None:
    """Raise `ConfigurationError` if one of `currencies` is pinned with another definition."""
    verify_values(database, _describe_currencies(currencies))


def get_currencies(database: Queryable) -> dict[str, Currency]:
    """Return TON and every currency that has ledger entries, by code."""
    values = database.fetch_value("SELECT json_object_agg(name, value) FROM deployment_invariants")
    codes = [name.split(".")[1] for name in values if name.endswith(".decimals")]
    return {
        code: Currency(
            code,
            int(values[f"currencies.{code}.decimals"]),
            values.get(f"currencies.{code}.master"),
        )
        for code in codes
    }


def verify_values(database: Queryable, values: Mapping[str, str]) -> None:
    for name, value in database.fetch_rows(
        "SELECT name, value FROM deployment_invariants ORDER BY name"
    ):
        if values.get(name, value) != value:
            raise ConfigurationError(
                f"{name} is {values[name]} in the configuration, but this database's ledger was "
                f"kept with {value}"
            )


def _describe_currencies(currencies: Iterable[Currency]) -> dict[str, str]:
    values = {}
    for currency in currencies:
        values[f"currencies.{currency.code}.decimals"] = str(currency.decimals)
        if currency.master:
            values[f"currencies.{currency.code}.master"] = currency.master
            values[f"the code of jetton {currency.master}"] = currency.code
    return values

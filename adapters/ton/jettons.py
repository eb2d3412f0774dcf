"""What the chain says about a configured jetton."""

from adapters.ton.source import ChainSource, MethodFailed
from adapters.ton.validation import parse_unsigned_int, translate_parse_errors
from workflows.configuration import Configuration
from workflows.errors import ConfigurationError
from workflows.money import Currency

_NO_SUCH_METHOD = 11


class JettonMismatch(ConfigurationError):
    """A currency's master or decimals disagree with the chain."""


def verify_jetton(
    chain: ChainSource, configuration: Configuration, currency: Currency, owner: str
) -> str:
    """Return the jetton wallet of `owner` for `currency`, or raise `JettonMismatch`."""
    code, master = currency.code, str(currency.master)
    try:
        wallet = chain.jetton_wallet(master, owner)
    except MethodFailed:
        raise JettonMismatch(
            f"currencies.{code}.master is {master}, which is not a jetton's master on this network"
        ) from None
    decimals = chain.get_jetton_decimals(master)
    jetton = configuration.jettons.get(code)
    if decimals is None and jetton and not jetton.decimals_confirmed:
        raise JettonMismatch(
            f"currencies.{code}.decimals cannot be verified, because Toncenter has no metadata for "
            f"the jetton: confirm it with the issuer, and set currencies.{code}.decimals_confirmed"
        )
    if decimals not in (None, currency.decimals):
        raise JettonMismatch(
            f"currencies.{code}.decimals is {currency.decimals}, but the jetton has {decimals}"
        )
    return wallet


def get_lock_status(chain: ChainSource, wallet: str) -> int:
    """Return the issuer's lock on `wallet`: 0 none, 1 sending, 2 receiving, 3 both."""
    try:
        stack = chain.run_method(wallet, "get_status")
    except MethodFailed as failure:
        if failure.undeployed or failure.exit_code == _NO_SUCH_METHOD:
            return 0
        raise
    with translate_parse_errors("result of get_status"):
        return parse_unsigned_int(stack[0])

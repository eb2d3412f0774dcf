"""Keys of the built-in steps that other modules refer to. Plans and outputs store them."""

from typing import Final

QUOTE_ACCEPT: Final = "quote.accept"
SWAP_EXECUTE: Final = "swap.execute"
SWAP_CONFIRM: Final = "swap.confirm"
TON_SEND: Final = "ton.send"
TON_CONFIRM: Final = "ton.confirm"
SIGNAL_WAIT: Final = "signal.wait"
DELAY_WAIT: Final = "delay.wait"

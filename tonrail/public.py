"""Everything that `from tonrail import ...` offers."""

from adapters.aml.provider import Provider, ProviderUnavailable
from adapters.dex.venue import Offer, Swap, Venue
from adapters.signers.signer import Signer
from steps.framework.decorator import step
from steps.framework.plugin_run import PluginRun
from tonrail.sdk.client import Client
from tonrail.sdk.operator import Operator
from worker.services.submission import Submission
from workflows.chain.orders import Order
from workflows.chain.results import Delivered, Returned, Stranded
from workflows.compliance.screening import Exposure, NoData, Pending, Scored
from workflows.engine.outcomes import Block, Done, Fail, Hold, Reject, Retry
from workflows.errors import (
    ConfigurationError,
    Forbidden,
    InvalidRequest,
    KeyConflict,
    NotFound,
    Refusal,
    Unavailable,
    WrongState,
)
from workflows.operations.events import Event
from workflows.operations.models import Operation
from workflows.operations.requests import Request, Transfer, Withdrawal
from workflows.swaps.quotes import Quote
from workflows.validation import Amount

Run = PluginRun

__all__ = [  # noqa: RUF022
    # Producers and operators
    "Client",
    "Event",
    "Operation",
    "Operator",
    "Quote",
    "Submission",
    # What can go wrong
    "ConfigurationError",
    "Forbidden",
    "InvalidRequest",
    "KeyConflict",
    "NotFound",
    "Refusal",
    "Unavailable",
    "WrongState",
    # Steps and kinds of operation
    "Amount",
    "Block",
    "Done",
    "Fail",
    "Hold",
    "Reject",
    "Request",
    "Retry",
    "Run",
    "Transfer",
    "Withdrawal",
    "step",
    # AML providers
    "NoData",
    "Pending",
    "Provider",
    "ProviderUnavailable",
    "Scored",
    "Exposure",
    # Wallet keys
    "Signer",
    # DEX venues
    "Delivered",
    "Offer",
    "Order",
    "Returned",
    "Stranded",
    "Swap",
    "Venue",
]

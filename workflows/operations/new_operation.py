"""A validated request with its key and plan: everything that is stored on acceptance."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from workflows.address import Address
from workflows.engine.definitions import Definition
from workflows.engine.plans import Plan
from workflows.identifiers import generate_id
from workflows.operations.idempotency import compute_fingerprint
from workflows.operations.metadata import read_metadata
from workflows.operations.models import Operation
from workflows.operations.requests import ValidationContext
from workflows.swaps.quotes import Quote


@dataclass(slots=True)
class NewOperation:
    id: str
    key: str
    internal: bool
    """Internal keys have their own namespace, so that no producer can claim one first."""
    fingerprint: str
    plan: Plan
    request: dict[str, Any]
    consumed_resource_id: str | None = None
    """The quote or deposit that no other operation may use."""
    account: str = ""
    book: str = "available"
    customer: str = ""
    address: str = ""
    amount: int = 0
    bulk: bool = False
    submitted_by: str | None = None
    received_currency: str | None = None

    def to_operation(self, created_at: datetime) -> Operation:
        currency = self.plan.currency
        return Operation(
            id=self.id,
            kind=self.plan.kind,
            key=self.key,
            status="pending",
            account=self.account or None,
            customer=self.customer or None,
            currency=currency.code if currency else None,
            amount=currency.format(self.amount) if currency else None,
            tier=self.plan.tier,
            received_currency=self.received_currency,
            request=self.request,
            metadata=read_metadata(self.request),
            submitted_by=self.submitted_by,
            created_at=created_at,
        )


def build_operation(
    definition: Definition,
    key: str,
    request: dict[str, Any],
    context: ValidationContext,
    quote: Quote | None = None,
) -> NewOperation:
    """Build the operation for `key` and `request`, the result of `definition.request.parse`.

    A swap takes its account, customer, tier, currency and amount from `quote`.
    """
    money_fields = {} if "amount" not in definition.request.provides else request
    # Defaults are omitted, so that adding a field changes no stored fingerprint.
    defaults = definition.request.get_defaults()
    identity = {
        name: value for name, value in request.items() if (name, value) not in defaults.items()
    }
    if quote:
        money_fields = {
            "currency": quote.sell,
            **quote.model_dump(include={"account", "customer", "amount"}),
        }
        identity.pop("account", None)
    currency = context.configuration.currencies[money_fields["currency"]] if money_fields else None
    amount = currency.parse(money_fields["amount"]) if currency else 0
    account = money_fields.get("account", "")
    customer = money_fields.get("customer", account)
    address = ""
    if "address" in definition.request.provides and "address" in request:
        address = identity["address"] = Address.parse(request["address"]).raw
    if money_fields and request.get("customer") == account:
        identity.pop("customer", None)
    plan = definition.get_plan(currency, amount, quote.tier if quote else request.get("tier"))
    if plan.tier and (quote or plan.tier == definition.tiers[0]):
        identity.pop("tier", None)
    internal = definition.request.internal
    return NewOperation(
        id=generate_id("op"),
        key=key,
        internal=internal,
        fingerprint=compute_fingerprint(definition.kind, identity),
        plan=plan,
        request=request,
        consumed_resource_id=quote.id if quote else request.get("deposit_id") if internal else None,
        account=account,
        book=definition.request.get_source_book(request),
        customer=customer,
        address=address,
        amount=amount,
        received_currency=quote.buy if quote else None,
    )

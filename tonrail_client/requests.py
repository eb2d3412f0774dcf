"""The built-in requests, which the HTTP client and tonrail's in-process client share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any


class BuiltInRequests[OperationType, QuoteType](ABC):
    @abstractmethod
    def submit(self, kind: str, request: dict[str, Any], *, key: str) -> OperationType: ...

    @abstractmethod
    def _create_quote(self, request: dict[str, Any]) -> QuoteType: ...

    def withdraw(
        self,
        *,
        key: str,
        account: str,
        currency: str,
        amount: str,
        address: str,
        comment: str | None = None,
        customer: str | None = None,
        fee_included: bool = False,
        tier: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> OperationType:
        request = _build_request(
            account=account,
            currency=currency,
            amount=amount,
            address=address,
            comment=comment,
            customer=customer,
            fee_included=fee_included,
            tier=tier,
            metadata=metadata,
        )
        return self.submit("withdrawal", request, key=key)

    def transfer(
        self,
        *,
        key: str,
        account: str,
        to_account: str,
        currency: str,
        amount: str,
        customer: str | None = None,
        tier: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> OperationType:
        request = _build_request(
            account=account,
            to_account=to_account,
            currency=currency,
            amount=amount,
            customer=customer,
            tier=tier,
            metadata=metadata,
        )
        return self.submit("transfer", request, key=key)

    def quote(
        self,
        *,
        account: str,
        sell: str,
        buy: str,
        amount: str,
        slippage_bps: int | None = None,
        customer: str | None = None,
        kind: str | None = None,
        tier: str | None = None,
    ) -> QuoteType:
        """Price a swap. An `amount` of "all" sells the available balance, less the fee."""
        request = _build_request(
            account=account,
            sell=sell,
            buy=buy,
            amount=amount,
            slippage_bps=slippage_bps,
            customer=customer,
            kind=kind,
            tier=tier,
        )
        return self._create_quote(request)

    def swap(
        self,
        *,
        key: str,
        quote_id: str,
        account: str | None = None,
        kind: str = "swap",
        tier: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> OperationType:
        """Accept a quote that was made for `kind`. The swap takes the quote's tier."""
        request = _build_request(quote_id=quote_id, account=account, tier=tier, metadata=metadata)
        return self.submit(kind, request, key=key)


def _build_request(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}

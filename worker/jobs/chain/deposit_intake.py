"""Starts one deposit operation for each arrival, keyed by its transaction's hash (P10)."""

from collections.abc import Sequence
from dataclasses import replace

from adapters.postgres.chain import deposit_comments
from adapters.postgres.database import Transaction
from adapters.postgres.engine import operations
from workflows.chain.classification import Classification
from workflows.chain.transactions import ChainTransaction
from workflows.engine.definitions import Definition
from workflows.identifiers import derive_deposit_id
from workflows.money import Currency
from workflows.operations.new_operation import NewOperation, build_operation
from workflows.operations.requests import ValidationContext

BULK_DEPOSIT_THRESHOLD = 50


def divert_commented_funding(transaction: Transaction, arrival: Classification) -> Classification:
    """Make a funding with a customer's comment a deposit, which `deposit.match` then holds."""
    if arrival.transaction_type == "funding" and arrival.comment:
        (owner,) = deposit_comments.resolve_owners(transaction, [{"comment": arrival.comment}])
        if owner:
            return replace(arrival, transaction_type="deposit")
    return arrival


class DepositIntake:
    def __init__(self, definition: Definition, validation_context: ValidationContext) -> None:
        """`definition` is the `deposit` workflow."""
        self._definition = definition
        self._validation_context = validation_context

    def build_deposit(
        self,
        currency: Currency,
        chain_transaction: ChainTransaction,
        arrival: Classification,
        deposit_address: str | None = None,
    ) -> NewOperation:
        transaction_hash = chain_transaction.hash
        fields = {
            "currency": currency.code,
            "amount": currency.format(arrival.amount),
            "address": arrival.sender,
            "comment": arrival.comment,
            "transaction_hash": transaction_hash,
            "deposit_address": deposit_address,
        }
        context = self._validation_context
        request = self._definition.request.parse(fields, context)
        deposit = build_operation(self._definition, transaction_hash, request, context)
        deposit.id = derive_deposit_id(
            chain_transaction.now, chain_transaction.lt, transaction_hash
        )
        return deposit

    def start_deposits(self, transaction: Transaction, deposits: Sequence[NewOperation]) -> None:
        """Insert `deposits`, each under its owner if that is known."""
        treasury = self._validation_context.configuration.treasury
        requests = [deposit.request for deposit in deposits]
        owners = deposit_comments.resolve_owners(transaction, requests)
        for deposit, owner in zip(deposits, owners, strict=True):
            if owner and deposit.address not in treasury.own_addresses:
                deposit.account, deposit.customer = owner
            # A backlog must not use up the AML provider's rate limit ahead of single requests.
            deposit.bulk = len(deposits) > BULK_DEPOSIT_THRESHOLD
        inserted_count = len(operations.insert_operations(transaction, deposits)[0])
        if inserted_count != len(deposits):
            raise RuntimeError(
                f"inserted {inserted_count} of {len(deposits)} deposits: "
                "an unprocessed transaction already has a deposit operation"
            )
        transaction.notify_after_commit(deposit.plan.first_step for deposit in deposits)

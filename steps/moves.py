"""Moves money between the service's own wallets. A move reserves nothing, and changes no owner."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from adapters.postgres.chain import chain_history, transfer_attempts, wallet
from adapters.postgres.database import Transaction
from adapters.signers.signer import SignerUnavailable
from steps.framework.handler import Outcomes, RunBatch, define_handler, handle_in_transaction
from steps.transfers.signing import BatchSigner
from workflows.chain.bodies import build_withdrawal_order
from workflows.chain.moves import select_signable_moves
from workflows.chain.transfers import PreparedTransfer, compute_query_id
from workflows.chain.wallet_state import WalletState
from workflows.engine.outcomes import Done, Retry
from workflows.engine.run import Run
from workflows.engine.step_keys import TON_CONFIRM
from workflows.money import TON

_KEY_TEST_HASH = hashlib.sha256(b"tonrail key test").digest()


def send_moves(batch: RunBatch, attempt_numbers: Mapping[Run, int]) -> None:
    """Sign each move in `attempt_numbers` with its source wallet. `ton.send` calls this."""
    runs_by_source: dict[str, list[Run]] = defaultdict(list)
    for run in attempt_numbers:
        runs_by_source[run.request["source"]].append(run)
    for source, runs in runs_by_source.items():
        state = wallet.read_state(batch.dependencies.database, source)
        # Jettons go first, because they need the TON that a move of TON takes away.
        runs.sort(key=lambda run: run.currency == TON)
        transfers = [_prepare_move(run, attempt_numbers[run], state) for run in runs]
        selected, outcomes = select_signable_moves(transfers, state)
        batch.save_outcomes(outcomes)
        try:
            _test_destination_keys(batch, selected)
            BatchSigner(batch, source, "move", _check_moves).sign_and_store(selected)
        except SignerUnavailable as error:  # A former wallet's key must not block the payouts.
            batch.save_outcomes(dict.fromkeys(runs, batch.map_error_to_outcome(error)))
        batch.dependencies.wallet_service.broadcast_messages()


@define_handler(
    "move.settle", needs=("move", "delivery"), provides=("settlement",), may_reject=False
)
@handle_in_transaction
def settle_move(transaction: Transaction, runs: list[Run]) -> Outcomes:
    """End each move whose arrival is posted. Its departure and arrival cancel in `in_flight`."""
    settled_runs = [
        run
        for run in runs
        if chain_history.get_final_types(
            transaction, [run.outputs[TON_CONFIRM]["transaction_hash"]]
        )
    ]
    transfer_attempts.end_attempts(transaction, [run.id for run in settled_runs], "delivered")
    return {run: Done() if run in settled_runs else Retry("awaiting_chain") for run in runs}


def _prepare_move(run: Run, attempt_number: int, source: WalletState) -> PreparedTransfer:
    order = build_withdrawal_order(
        recipient=run.address,
        amount=run.net,
        comment=None,
        bounce=False,  # The destination may not be deployed.
        jetton_wallet=None if run.currency == TON else source.addresses[run.currency.code],
        hot_wallet=source.wallet.address,
        query_id=compute_query_id(run.id, attempt_number),
    )
    return PreparedTransfer(run, attempt_number, order, wallet_id=source.wallet.id)


def _test_destination_keys(batch: RunBatch, transfers: Sequence[PreparedTransfer]) -> None:
    """Raise `SignerUnavailable` unless each wallet that funds are forwarded to can sign now."""
    runs = [transfer.run for transfer in transfers]
    for address in {run.address for run in runs if run.request["purpose"] == "forward"}:
        batch.dependencies.wallet_service.get_contract(address).key.sign(_KEY_TEST_HASH)


def _check_moves(
    _: Transaction, state: WalletState, transfers: Sequence[PreparedTransfer]
) -> Outcomes:
    return select_signable_moves(transfers, state)[1]

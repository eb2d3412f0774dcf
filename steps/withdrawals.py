"""Pays TON or jettons to an external address, and confirms the delivery."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from adapters.ton.highload.wallet import MAX_ORDERS
from adapters.ton.source import AccountState
from steps.framework.handler import RunBatch, define_handler
from steps.moves import send_moves
from steps.transfers import address_transfers, confirmation, currency_checks, sending
from workflows.address import Address
from workflows.chain.bodies import build_withdrawal_order
from workflows.chain.delivery import trace_withdrawal
from workflows.chain.recipients import check_recipient
from workflows.chain.resolutions import Resolution, resolve_transfer
from workflows.chain.transactions import Trace
from workflows.chain.transfers import PreparedTransfer, compute_query_id, get_carried_principal
from workflows.chain.wallet_state import WalletState
from workflows.chain.wallets import MOVE_KIND
from workflows.deposits.addresses import CONSOLIDATION_KIND, HANDOVER_KIND, get_source_address
from workflows.engine.run import Run
from workflows.engine.step_keys import TON_CONFIRM, TON_SEND
from workflows.money import TON


@define_handler(
    TON_SEND,
    needs=("recipient", "reservation", "screening"),
    provides=("departure",),
    obliges=("delivery",),
    moves_money=True,
    queue="signing",
    max_batch_size=4 * MAX_ORDERS,
)
def send_withdrawal(batch: RunBatch) -> None:
    """Sign and broadcast each run of `batch` that has no live attempt."""
    wallet_service = batch.dependencies.wallet_service
    attempts = sending.checkpoint_attempted_runs(batch)
    runs = currency_checks.select_runs_or_defer(batch, list(attempts.next_numbers))
    send_moves(batch, {run: attempts.next_numbers[run] for run in runs if run.kind == MOVE_KIND})
    address_transfers.send_handovers(
        batch, {run: attempts.next_numbers[run] for run in runs if run.kind == HANDOVER_KIND}
    )
    runs = [run for run in runs if run.kind not in (MOVE_KIND, HANDOVER_KIND)]
    if state := sending.read_wallet_state_or_defer(batch, runs):
        transfers = _prepare_transfers(
            batch, {run: attempts.next_numbers[run] for run in runs}, state
        )
        for selected in sending.select_transfers_or_defer(batch, state, transfers):
            synced = address_transfers.select_synced_transfers_or_defer(batch, selected)
            if checked := _check_recipients_or_reject(batch, synced):
                sending.sign_and_store_transfers(batch, state, "payout", checked)
            wallet_service.broadcast_messages()
    if attempts.has_unresolved:
        wallet_service.send_heartbeat_if_due()


@define_handler(
    TON_CONFIRM,
    needs=("recipient", "departure"),
    provides=("delivery",),
    may_reject=False,
    moves_money=True,
    queue="chain",
    max_batch_size=4 * MAX_ORDERS,
)
def confirm_withdrawal(batch: RunBatch) -> None:
    """Trace each run's message to the transaction that delivers, returns or strands it."""

    def resolve_run(
        run: Run, addresses: Mapping[str, str], message_hash: str, trace: Trace
    ) -> Resolution | None:
        if get_source_address(run):
            return address_transfers.resolve_run(
                batch.dependencies.database, run, addresses[TON.code], message_hash, trace
            )
        result = trace_withdrawal(
            message_hash, trace, hot_wallet=addresses[TON.code], jetton=run.currency != TON
        )
        return resolve_transfer(run, result) if result else None

    confirmation.confirm_transfers(batch, batch.runs, resolve_run)


def _prepare_transfers(
    batch: RunBatch, attempt_numbers: Mapping[Run, int], state: WalletState
) -> list[PreparedTransfer]:
    """Build each run's order. Those from deposit addresses go last, so payouts get the gas."""
    from_addresses = {
        run: number for run, number in attempt_numbers.items() if get_source_address(run)
    }
    return [
        _prepare_transfer(run, number, state)
        for run, number in attempt_numbers.items()
        if run not in from_addresses
    ] + address_transfers.prepare_address_transfers(batch, from_addresses, state)


def _prepare_transfer(run: Run, attempt_number: int, state: WalletState) -> PreparedTransfer:
    order = build_withdrawal_order(
        recipient=run.address,
        amount=run.net,
        comment=run.request.get("comment"),
        bounce=bool(_get_requested_bounce_flag(run)),
        jetton_wallet=None if run.currency == TON else state.addresses[run.currency.code],
        hot_wallet=state.addresses[TON.code],
        query_id=compute_query_id(run.id, attempt_number),
    )
    return PreparedTransfer(run, attempt_number, order, wallet_id=state.wallet.id)


def _get_requested_bounce_flag(run: Run) -> bool | None:
    """Return the bounce flag of the requested address, or None for a raw address."""
    return Address.parse(run.request["address"]).bounceable


def _check_recipients_or_reject(
    batch: RunBatch, transfers: Sequence[PreparedTransfer]
) -> list[PreparedTransfer]:
    """Return the `transfers` whose recipients can spend them. Save a rejection for the others."""
    states = batch.dependencies.chain.get_account_states(
        transfer.run.address for transfer in transfers if transfer.run.kind != CONSOLIDATION_KIND
    )
    venues = batch.dependencies.venues.values()
    dex_addresses = {address for venue in venues for address in venue.get_contract_addresses()}
    accepted, rejections = [], {}
    for transfer in transfers:
        run, state = transfer.run, states.get(transfer.run.address, AccountState())
        if rejection := check_recipient(run.address, state.interfaces, dex_addresses):
            rejections[run] = rejection
        else:
            accepted.append(_set_bounce_flag(transfer, state))
    batch.save_outcomes(rejections)
    return accepted


def _set_bounce_flag(transfer: PreparedTransfer, recipient: AccountState) -> PreparedTransfer:
    """Make a `transfer` of TON to a raw address bounceable if `recipient` is deployed.

    A contract can then refuse the money, while an undeployed wallet keeps it.
    """
    if (
        not get_carried_principal(transfer.run)
        or _get_requested_bounce_flag(transfer.run) is not None
    ):
        return transfer
    return replace(transfer, order=replace(transfer.order, bounce=recipient.active))

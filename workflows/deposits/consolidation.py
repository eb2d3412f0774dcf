"""When cleared funds leave deposit addresses, and how such a transfer ends."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from workflows.chain.delivery import trace_bounce, trace_jetton_transfer
from workflows.chain.resolutions import Resolution, resolve_transfer
from workflows.chain.results import Delivered, Returned, TransferResult
from workflows.chain.transactions import ChainTransaction, Trace
from workflows.chain.transfers import PreparedTransfer
from workflows.chain.wallet_state import MESSAGE_RESERVE_NANOTONS, WalletState
from workflows.deposits.addresses import MAINTENANCE_KINDS, DepositAccount
from workflows.engine.outcomes import Outcome, Reject, Retry
from workflows.engine.run import Run
from workflows.ledger.postings import CONSOLIDATING, build_write_off_entries
from workflows.money import TON

FULL_BATCH_SIZE = 200
"""This many first jetton consolidations, each with a state init, still fit in one message."""
MAX_UNFINISHED_COUNT = 1000
MIN_CONSOLIDATED_NANOTONS = 10_000_000
"""Even for a wallet that is short, less is not worth its fee."""

_MAX_FEE_DEFICIT_NANOTONS = 5_000_000
"""A return's own gas makes up for this much that storage fees have taken from its deposit."""

OUTDATED = Reject("move_outdated", "the deposit address has changed since this was planned")


def count_consolidations_to_start(candidate_count: int, *, is_urgent: bool) -> int:
    """Return how many candidates start now. Unless `is_urgent`, only full batches do."""
    return candidate_count if is_urgent else candidate_count - candidate_count % FULL_BATCH_SIZE


def check_address_funds(
    run: Run, account: DepositAccount, *, is_controlled: bool
) -> Outcome | None:
    """Return an outcome unless the active wallet may send the amount of `run` from `account`."""
    if run.kind in MAINTENANCE_KINDS:
        return None if is_controlled and run.net <= account.cleared else OUTDATED
    if not is_controlled:
        return Retry("wallet_rotation", "a former wallet has yet to hand over the deposit address")
    if run.net > account.balance + (0 if account.master else _MAX_FEE_DEFICIT_NANOTONS):
        held = run.currency.describe(account.balance)
        return Reject("insufficient_funds", f"the deposit address holds only {held}")
    return None


def check_handovers(
    transfers: Sequence[PreparedTransfer], source: WalletState, controlled: Container[str]
) -> Mapping[Run, Outcome]:
    """Return an outcome for each of `transfers` that the former wallet `source` may not sign.

    `controlled` has the addresses whose extension it is.
    """
    nanotons = source.get_uncommitted_balance(TON.code) - MESSAGE_RESERVE_NANOTONS
    outcomes: dict[Run, Outcome] = {}
    for transfer in transfers:
        run = transfer.run
        is_current = (
            run.request["new_wallet"] == source.active_address and run.address in controlled
        )
        if block := source.check_signing_allowed():
            outcomes[run] = block
        elif not is_current or source.wallet.status == "lost":
            outcomes[run] = OUTDATED
        elif transfer.gas > nanotons:
            outcomes[run] = Retry("wallet_rotation", "the former wallet needs TON for the fees")
        else:
            nanotons -= transfer.gas
    return outcomes


def trace_address_transfer(
    message_hash: str, trace: Trace, *, hot_wallet: str, jetton: bool
) -> TransferResult | None:
    """Return the result of the request `message_hash` to an address, or None if undecided."""
    request = trace(message_hash)
    if request is None:
        return None
    if request.bounced_back:
        return trace_bounce(request, trace, hot_wallet=hot_wallet)
    if not request.outgoing:  # It ran out of gas, or its sender is not the extension.
        return Returned(request.hash, "bounced")
    receiver = trace(request.outgoing[0].hash)
    if receiver is None:
        return None
    if jetton:
        return trace_jetton_transfer(receiver, trace, hot_wallet=request.account)
    if receiver.bounced_back:
        return trace_bounce(receiver, trace, hot_wallet=request.account)
    return Delivered(receiver.hash)


def resolve_address_transfer(
    run: Run, result: TransferResult, traced: Sequence[ChainTransaction]
) -> Resolution:
    """Return the resolution of `result`, which the transactions `traced` decide."""
    if isinstance(result, Returned) and (run.currency != TON or traced[0].bounced_back):
        result = replace(result, carried=0)  # That was gas, which is posted as it arrives.
    if isinstance(result, Returned) and run.currency == TON and not result.carried:
        result = replace(result, carried=run.net)  # The amount never left the address.
    if run.kind not in MAINTENANCE_KINDS:
        return resolve_transfer(run, result)
    if isinstance(result, Delivered):  # The service bears a jetton's transfer fee.
        resolution = replace(
            resolve_transfer(run, replace(result, shortfall=0)),
            entries=build_write_off_entries(run.id, run.currency, result.shortfall),
        )
    else:
        resolution = resolve_transfer(run, result)
    entries = [
        entry._replace(book=CONSOLIDATING) if entry.book == "in_flight" else entry
        for entry in resolution.entries
    ]
    return replace(resolution, entries=entries)

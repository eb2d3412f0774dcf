"""The parts of `ton.send` and `ton.confirm` for transfers that leave a deposit address.

The hot wallet signs a request to the address, as one more order of its batch.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from adapters.postgres.chain import wallet
from adapters.postgres.database import Queryable
from adapters.postgres.deposits import accounts, addresses
from adapters.signers.signer import SignerUnavailable
from adapters.ton.wallet_v5.wallet import DepositWallet
from steps.framework.handler import Outcomes, RunBatch
from steps.transfers.signing import BatchSigner
from workflows.address import Address
from workflows.chain.address_requests import (
    CARRY_GAS_MODE,
    EXACT_VALUE_MODE,
    AddressRequest,
    Handover,
    build_consolidation_request,
    build_handover_request,
    build_request_order,
)
from workflows.chain.bodies import build_withdrawal_order
from workflows.chain.resolutions import Resolution
from workflows.chain.transactions import ChainTransaction, Trace
from workflows.chain.transfers import PreparedTransfer, compute_query_id
from workflows.chain.wallet_state import WalletState
from workflows.deposits.addresses import CONSOLIDATION_KIND, HANDOVER_KIND, get_source_address
from workflows.deposits.consolidation import (
    check_address_funds,
    check_handovers,
    resolve_address_transfer,
    trace_address_transfer,
)
from workflows.engine.outcomes import Outcome, Reject, Retry
from workflows.engine.run import Run
from workflows.money import TON

_ADDRESS_BEHIND = Retry("awaiting_chain", "the deposit address's history is being read")


def prepare_address_transfers(
    batch: RunBatch, attempt_numbers: Mapping[Run, int], state: WalletState
) -> list[PreparedTransfer]:
    """Build the request of each run in `attempt_numbers`, for the wallet of `state` to sign."""
    if not attempt_numbers:
        return []
    database, configuration = batch.dependencies.database, batch.dependencies.configuration
    owners = {run: str(get_source_address(run)) for run in attempt_numbers}
    issued = addresses.get_addresses(database, owners.values())
    stored = accounts.get_owned_accounts(database, owners.values())
    recovery_key, transfers = configuration.require_deposit_addresses().recovery_key, []
    for run, number in attempt_numbers.items():
        owner, query_id = owners[run], compute_query_id(run.id, number)
        jetton_wallet = stored[owner, run.currency.master].address if run.currency.master else None
        contract = DepositWallet(recovery_key, issued[owner].initial_wallet, issued[owner].index)
        order = build_request_order(
            owner,
            _build_request(run, state.wallet.address, jetton_wallet, query_id),
            query_id,
            None if stored[owner, None].deployed else contract.build_state_init(),
        )
        transfers.append(PreparedTransfer(run, number, order, wallet_id=state.wallet.id))
    return transfers


def select_synced_transfers_or_defer(
    batch: RunBatch, transfers: Sequence[PreparedTransfer]
) -> list[PreparedTransfer]:
    """Return the `transfers` whose deposit address, if any, is processed as far as the chain shows.

    After a restore the stored balance may include funds that have left, and sending them again
    would take a held deposit in their place (P16).
    """
    owners = {transfer.run: get_source_address(transfer.run) for transfer in transfers}
    if not (keys := {run: (owner, run.currency.master) for run, owner in owners.items() if owner}):
        return list(transfers)
    database = batch.dependencies.database
    stored = accounts.get_owned_accounts(database, {owner for owner, _ in keys.values()})
    involved = {run: (stored[key[0], None], stored[key]) for run, key in keys.items()}
    states = batch.dependencies.chain.get_account_states(
        account.address for pair in involved.values() for account in pair
    )
    expected_lts = {
        account.address: states[account.address].last_lt
        for pair in involved.values()
        for account in pair
        if states[account.address].last_lt > account.last_lt
    }
    if expected_lts:
        with database.transaction() as transaction:
            addresses.lock_writes(transaction)
            accounts.request_syncs(transaction, expected_lts)
    behind_runs = {
        run
        for run, pair in involved.items()
        if any(account.address in expected_lts for account in pair)
    }
    batch.save_outcomes(dict.fromkeys(behind_runs, _ADDRESS_BEHIND))
    return [transfer for transfer in transfers if transfer.run not in behind_runs]


def check_addresses(database: Queryable, state: WalletState, runs: Sequence[Run]) -> Outcomes:
    """Return an outcome for each of `runs` that pays a deposit address, or overdraws one."""
    owners = {run: owner for run in runs if (owner := get_source_address(run))}
    issued = addresses.get_addresses(database, {*owners.values(), *(run.address for run in runs)})
    stored = accounts.get_owned_accounts(database, owners.values()) if owners else {}
    outcomes: dict[Run, Outcome] = {}
    for run in runs:
        owner = owners.get(run)
        if run.address in issued and run.kind != CONSOLIDATION_KIND:
            outcomes[run] = Reject("own_address", "the address is one of the service's own")
        elif owner and (
            outcome := check_address_funds(
                run,
                stored[owner, run.currency.master],
                is_controlled=issued[owner].wallet_id == state.wallet.id,
            )
        ):
            outcomes[run] = outcome
    return outcomes


def send_handovers(batch: RunBatch, attempt_numbers: Mapping[Run, int]) -> None:
    """Sign each handover in `attempt_numbers` with its old wallet. `ton.send` calls this."""
    numbers_by_wallet: dict[str, dict[Run, int]] = defaultdict(dict)
    for run, number in attempt_numbers.items():
        numbers_by_wallet[run.request["old_wallet"]][run] = number
    for old_wallet, numbers in numbers_by_wallet.items():
        state = wallet.read_state(batch.dependencies.database, old_wallet)
        transfers = prepare_address_transfers(batch, numbers, state)
        outcomes = _check_handovers(batch.dependencies.database, state, transfers)
        batch.save_outcomes(outcomes)
        selected = [transfer for transfer in transfers if transfer.run not in outcomes]
        try:
            BatchSigner(batch, old_wallet, "move", _check_handovers).sign_and_store(selected)
        except SignerUnavailable as error:  # A former wallet's key must not block the payouts.
            unsigned_runs = [transfer.run for transfer in selected]
            batch.save_outcomes(dict.fromkeys(unsigned_runs, batch.map_error_to_outcome(error)))
        batch.dependencies.wallet_service.broadcast_messages()


def resolve_run(
    database: Queryable, run: Run, hot_wallet: str, message_hash: str, trace: Trace
) -> Resolution | None:
    """Return the resolution of `run`, once the address's part of its trace has been processed.

    Until then the stored balance still has the amount, and the planner would send it again.
    """
    traced: list[ChainTransaction] = []
    result = trace_address_transfer(
        message_hash,
        partial(_look_up_and_append, trace, traced),
        hot_wallet=hot_wallet,
        jetton=run.currency != TON,
    )
    lts = {transaction.account: transaction.lt for transaction in traced}
    if result and accounts.is_processed(database, str(get_source_address(run)), lts):
        return resolve_address_transfer(run, result, traced)
    return None


def _look_up_and_append(
    trace: Trace, traced: list[ChainTransaction], message_hash: str
) -> ChainTransaction | None:
    if transaction := trace(message_hash):
        traced.append(transaction)
    return transaction


def _build_request(
    run: Run, hot_wallet: str, jetton_wallet: str | None, query_id: int
) -> AddressRequest:
    if run.kind == HANDOVER_KIND:
        return build_handover_request(Handover(hot_wallet, run.request["new_wallet"]))
    if run.kind == CONSOLIDATION_KIND:
        return build_consolidation_request(hot_wallet, run.net, jetton_wallet, query_id)
    order = build_withdrawal_order(
        recipient=run.address,
        amount=run.net,
        comment=run.request.get("comment"),
        bounce=bool(Address.parse(run.request["address"]).bounceable),
        jetton_wallet=jetton_wallet,
        hot_wallet=hot_wallet,
        query_id=query_id,
    )
    if jetton_wallet:
        return AddressRequest(replace(order, value=0), CARRY_GAS_MODE)
    return AddressRequest(order, EXACT_VALUE_MODE)


def _check_handovers(
    database: Queryable, state: WalletState, transfers: Sequence[PreparedTransfer]
) -> Outcomes:
    issued = addresses.get_addresses(database, [transfer.run.address for transfer in transfers])
    controlled = {key for key, address in issued.items() if address.wallet_id == state.wallet.id}
    return check_handovers(transfers, state, controlled)

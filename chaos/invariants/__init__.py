"""Checks the promises against the chain, the AML stub's log, the responses and the tables."""

from chaos.invariants import (
    approvals,
    deposit_addresses,
    deposits,
    engine,
    key_limits,
    ledger,
    metadata,
    payout_files,
    restores,
    rotations,
    screening,
    signers,
    swaps,
    waits,
    withdrawals,
)
from chaos.invariants.observed_state import ObservedState, Violation

_CHECK_MODULES = (
    engine,
    screening,
    withdrawals,
    swaps,
    deposits,
    deposit_addresses,
    ledger,
    approvals,
    key_limits,
    restores,
    waits,
    rotations,
    payout_files,
    signers,
    metadata,
)


def find_violations(state: ObservedState) -> list[Violation]:
    return [violation for module in _CHECK_MODULES for violation in module.check_invariants(state)]

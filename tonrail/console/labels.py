"""Codes in plain words. A code that is not here, such as a plug-in's, is shown as it is."""

STEPS = {
    "aml.screen": "Screen the address",
    "amount.check": "Check the amount",
    "delay.wait": "Wait for a delay",
    "deposit.match": "Find the owner",
    "fee.calculate": "Calculate the fee",
    "ledger.credit": "Credit the account",
    "ledger.reserve": "Reserve the funds",
    "ledger.settle": "Settle the ledger",
    "limit.check": "Check the limits",
    "quote.accept": "Accept the quote",
    "review.require": "Review by people",
    "signal.wait": "Wait for a signal",
    "swap.confirm": "Confirm the swap",
    "swap.execute": "Send to the DEX",
    "ton.confirm": "Confirm delivery",
    "ton.send": "Sign and send",
}

REASONS = {
    "address_listed": "The address is on the deny list",
    "aml_no_data": "The AML provider knows nothing of the address",
    "aml_risk": "Screening found a risk",
    "aml_unavailable": "The AML provider gives no answer",
    "amount_mismatch": "The recipient got another amount than was signed",
    "approval_revoked": "An approver's keys were revoked",
    "assignment_review": "An assignment needs a second person",
    "awaiting_chain": "Waiting for it to leave the wallet",
    "awaiting_delivery": "Waiting for it to arrive",
    "awaiting_signal": "Waiting for a signal from the back end",
    "batching": "Waiting for the next batch",
    "broadcast_failed": "The network has not accepted its message",
    "catching_up": "The database is catching up with the chain",
    "chain_unavailable": "The chain's indexer gives no answer",
    "currency_blocked": "The currency is blocked",
    "customer_frozen": "The customer is frozen",
    "delayed": "Waiting for its delay to end",
    "deny_list_unavailable": "The deny list cannot be read",
    "follower_behind": "The wallet's history has not been read lately",
    "funder_comment": "A funder paid with a customer's comment",
    "maybe_paid": "It may have been paid before the database was restored",
    "operator_approve": "Approved",
    "operator_assign": "Assigned",
    "operator_rejected": "Rejected by an operator",
    "operator_rescreen": "Sent to be screened again",
    "operator_retry": "Retried",
    "outflow_limit": "The daily limit on unreviewed outflow is reached",
    "outflow_review": "It does not fit in the daily limit on unreviewed outflow",
    "proceeds_deposited": "The result of the swap was posted as a deposit",
    "repeated_failures": "The customer's failed operations have cost too much",
    "restore_detected": "The database may have lost commits; an operator must resume",
    "batch_review": "Its payout file needs approval",
    "batch_incomplete": "Its payout file is not fully submitted",
    "review_required": "The rules ask for a review",
    "rules_not_adopted": "No worker has adopted its workflow",
    "screening_under_way": "Screening is under way",
    "shortfall": "The wallet holds less than the ledger says",
    "signal_timeout": "No signal arrived in time",
    "signer_unavailable": "The wallet's signer gave no valid signature",
    "signing_paused": "An operator has paused signing",
    "step_error": "The step failed with an error",
    "stolen_wallet": "The deposit arrived at a wallet whose key is stolen",
    "stranded": "The money is stranded on the chain",
    "treasury_short": "The treasury cannot pay the network's fees",
    "unknown_comment": "The deposit has no known owner",
    "unknown_transfer": "The wallet made a transfer that tonrail did not sign",
    "unspendable_recipient": "The recipient cannot spend a payment",
    "venue_removed": "The swap's venue is no longer configured",
    "wallet_short": "The hot wallet is short of funds",
    "worker_lost": "Workers keep dying on this operation",
}

TRANSFERS = {
    "signed": "Signed",
    "not_sent": "Never left the wallet",
    "sent": "Left the wallet",
    "delivered": "Delivered",
    "returned": "Came back",
    "written_off": "Written off",
}

ACTIONS = {
    "approve": "Approved",
    "assign": "Assigned",
    "cancel": "Cancelled",
    "end_delay": "Delay ended",
    "reject": "Rejected",
    "rescreen": "Sent to be screened again",
    "retry": "Retried",
    "return": "Return started",
    "signal": "Signal sent",
    "sweep": "Sweep started",
}

BOOKS = {
    "available": "Customers' available funds",
    "cold": "Cold storage",
    "in_flight": "In flight, not settled yet",
    "quarantine": "Deposits not credited yet",
    "reserved": "Customers' reserved funds",
    "unattributed": "Arrivals of unknown origin",
    "unreachable": "Less wallets with lost keys",
    "deposit_addresses": "Deposit addresses",
    "consolidating": "Being consolidated",
    "wallet": "Hot wallets",
}

BUTTONS = {
    "approve_batch": "Approve the file",
    "cancel": "Cancel the operation",
    "end_delay": "End the delay",
    "cancel_batch": "Cancel the batch",
    "pause": "Pause signing",
    "rescreen": "Screen again",
    "resume": "Resume signing",
    "sweep": "Start the sweep",
}

DEPENDENCIES = {"aml_provider": "AML provider"}

FIELDS = {
    "account": "Account",
    "address": "Address",
    "amount": "Amount",
    "comment": "Comment",
    "currency": "Currency",
    "customer": "Customer",
    "name": "Customer or account",
    "reason": "Reason",
    "source": "Source",
}

FILE_STATES = {
    "approved": "Approved",
    "below_threshold": "Needs no approval",
    "incomplete": "Not fully submitted",
    "needs_approval": "Needs approval",
}

REPORTS = {
    "liabilities": "Liabilities and assets",
    "fees": "Fees and costs",
    "statement": "Statement",
    "entries": "Ledger entries",
    "audit": "Audit trail",
}


def describe_step(key: str) -> str:
    return STEPS.get(key, key)


def describe_action(name: str) -> str:
    return BUTTONS.get(name) or name.capitalize()


def describe_reason(code: str) -> str:
    return REASONS.get(code) or code.replace("_", " ").capitalize()

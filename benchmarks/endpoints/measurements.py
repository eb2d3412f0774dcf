"""The measurements of `width.small` and `width.large`, in execution order."""

from functools import partial

from benchmarks.endpoints import actions, money, web
from benchmarks.endpoints.timers import (
    measure_idle_cpu,
    measure_worker_memory,
    time_call,
    time_command,
)
from benchmarks.endpoints.web import time_get, time_hold_action, time_post, time_submission

_EMPTY_PAGE = '"items":[]'
_ALL_FILTERS = "currency=TON&customer={account}&status=completed&batch={batch}"

MEASUREMENTS = {
    "idle.processor": measure_idle_cpu,
    # HTTP reads, each with a text that the response must contain
    "http.health": time_get("/health/ready", "ok"),
    "http.metrics": time_get("/metrics", "tonrail_"),
    "http.operation": time_get("/v1/operations/{id}", "{key}"),
    "http.timeline": time_get("/v1/operations/{id}/timeline", "ton.confirm"),
    "http.balances": time_get("/v1/accounts/{account}/balances", "available"),
    "http.entries": time_get("/v1/entries", "movement"),
    "http.entries_of_account": time_get("/v1/entries?account={account}", "{account}"),
    "http.entries_of_operation": time_get("/v1/entries?operation_id={id}", "{id}"),
    "http.events": time_get("/v1/events", "evt_"),
    "http.holds": time_get("/v1/holds", "review_required"),
    "http.list": time_get("/v1/operations", "op_"),
    "http.list_oldest": time_get("/v1/operations?cursor={id}0", "{id}"),
    "http.list_by_key": time_get("/v1/operations?key={key}", "{id}"),
    "http.list_by_account": time_get("/v1/operations?account={account}", "{account}"),
    "http.list_by_customer": time_get("/v1/operations?customer={account}", "{account}"),
    "http.list_by_kind": time_get("/v1/operations?kind=swap", "swap"),
    "http.list_pending": time_get("/v1/operations?status=pending", "asleep"),
    "http.list_held": time_get("/v1/operations?status=held", "held"),
    "http.list_backward": time_get("/v1/operations?cursor=before-", "op_"),
    "http.list_by_date": time_get("/v1/operations?{old_times}", "op_"),
    "http.list_by_currency": time_get("/v1/operations?currency=TON", "op_"),
    "http.list_by_batch": time_get("/v1/operations?batch={batch}", "op_"),
    "http.list_by_everything": time_get(f"/v1/operations?{{old_times}}&{_ALL_FILTERS}", "op_"),
    "http.entries_backward": time_get("/v1/entries?cursor=before-", "movement"),
    "http.entries_by_date": time_get("/v1/entries?{old_times}", "movement"),
    "http.entries_by_currency": time_get("/v1/entries?currency=USDT", "movement"),
    "http.entries_by_customer": time_get("/v1/entries?customer={account}", "movement"),
    "http.entries_by_status": time_get("/v1/entries?status=completed", "movement"),
    "http.entries_by_status_and_date": time_get("/v1/entries?status=completed&{old_times}", "op_"),
    "http.entries_by_batch": time_get("/v1/entries?batch={batch}", "movement"),
    "http.entries_by_everything": time_get(f"/v1/entries?{{old_times}}&{_ALL_FILTERS}", "op_"),
    "http.audit": time_get("/v1/audit", "actor"),
    "http.batches": time_get("/v1/batches", "file_"),
    "http.batch_totals": time_get("/v1/batches/{batch}", "row_count"),
    "http.statement": time_get(
        "/v1/reports/statement?account={account}&currency=TON&{last_month}", "movement"
    ),
    "http.liabilities": time_get("/v1/reports/liabilities", "surplus"),
    "http.fees": time_get("/v1/reports/fees?{last_month}", "network_costs"),
    "http.search": time_get("/v1/search?q={hash}", "{id}"),
    "http.status": time_get("/v1/status"),
    "http.currencies": time_get("/v1/currencies", "USDT"),
    "http.treasury": time_get("/v1/treasury", "USDT"),
    "http.wallets": time_get("/v1/wallets", "active"),
    "http.restore_status": time_get("/v1/restore", "evidence_id"),
    "http.freezes": time_get("/v1/freezes", _EMPTY_PAGE),
    "http.shortfalls": time_get("/v1/shortfalls", _EMPTY_PAGE),
    "http.unknown_transfers": time_get("/v1/unknown-transfers", _EMPTY_PAGE),
    "http.currency_blocks": time_get("/v1/currency-blocks", _EMPTY_PAGE),
    "http.webhook_states": time_get("/v1/webhooks", "items"),
    "http.reviews": time_get("/v1/reviews", "review_required"),
    "http.batch_rows": time_get("/v1/batches/{batch}/files/{file_id}/rows", "op_"),
    "http.payout_keys": time_get("/v1/payouts/{batch}/keys", "{key}", operator=False),
    "http.payout_progress": time_get("/v1/payouts/{batch}/progress", '"count":0', operator=False),
    "http.export_liabilities": time_get("/v1/exports/liabilities", "USDT"),
    "http.export_fees": time_get("/v1/exports/fees?{last_month}", "TON"),
    "http.operation_lookup": time_post(
        "/v1/operations/lookup", lambda service: {"keys": [service.key]}, "{id}"
    ),
    "http.review_lookup": time_post(
        "/v1/reviews/lookup", lambda service: {"ids": [service.id]}, "{key}", operator=True
    ),
    "http.payout_checks": time_post(
        "/v1/payouts/checks",
        lambda service: {
            "kind": "withdrawal",
            "requests": [web.build_withdrawal(service, service.account)] * 100,
        },
        '"error":null',
    ),
    "http.payout_screenings": time_post(
        "/v1/payouts/screenings", lambda service: {"addresses": [service.address]}, "count"
    ),
    "http.payout_duplicates": time_post(
        "/v1/payouts/duplicates", {"suffixes": [f"none-{index}" for index in range(200)]}, "null"
    ),
    # Filters that match nothing scan the most rows.
    "http.no_such_hold": time_get("/v1/holds?reason=stranded", _EMPTY_PAGE),
    "http.no_pending_swap": time_get("/v1/operations?kind=swap&status=pending", _EMPTY_PAGE),
    "http.no_held_withdrawal": time_get("/v1/operations?kind=withdrawal&status=held", _EMPTY_PAGE),
    "http.no_deposit_of_account": time_get(
        "/v1/operations?account={account}&kind=deposit", _EMPTY_PAGE
    ),
    "http.no_such_metadata": time_get("/v1/operations?metadata.order=none", _EMPTY_PAGE),
    "http.no_such_currency": time_get("/v1/operations?currency=NONE", _EMPTY_PAGE),
    "http.no_swap_of_currency": time_get("/v1/operations?kind=swap&currency=USDT", _EMPTY_PAGE),
    "http.no_pending_currency": time_get("/v1/operations?status=pending&currency=TON", _EMPTY_PAGE),
    "http.no_held_currency": time_get("/v1/operations?status=held&currency=TON", _EMPTY_PAGE),
    "http.no_currency_of_customer": time_get(
        "/v1/operations?customer={account}&currency=USDT", _EMPTY_PAGE
    ),
    "http.no_pending_of_customer": time_get(
        "/v1/operations?customer={account}&status=pending", _EMPTY_PAGE
    ),
    "http.no_failure_in_batch": time_get("/v1/operations?batch={batch}&status=failed", _EMPTY_PAGE),
    "http.no_entry_of_currency": time_get("/v1/entries?currency=NONE", _EMPTY_PAGE),
    "http.no_pending_entry": time_get("/v1/entries?status=pending", _EMPTY_PAGE),
    "http.no_held_entry": time_get("/v1/entries?status=held", _EMPTY_PAGE),
    "http.no_failed_entry": time_get("/v1/entries?status=failed", _EMPTY_PAGE),
    "http.no_entry_of_account_currency": time_get(
        "/v1/entries?account={account}&currency=USDT", _EMPTY_PAGE
    ),
    "http.no_entry_of_customer_currency": time_get(
        "/v1/entries?customer={account}&currency=USDT", _EMPTY_PAGE
    ),
    "http.no_such_action": time_get("/v1/audit?action=none", _EMPTY_PAGE),
    # The console
    "console.overview": time_get("/console/"),
    "console.overview_of_week": time_get("/console/?span=week"),
    "console.workflows": time_get("/console/workflows", "ton.send"),
    "console.review": time_get("/console/review", "op_"),
    "console.operations": time_get("/console/operations", "op_"),
    "console.operations_by_date": time_get("/console/operations?{old_days}", "op_"),
    "console.operations_by_everything": time_get(
        f"/console/operations?{{old_days}}&{_ALL_FILTERS}", "op_"
    ),
    "console.operations_backward": time_get("/console/operations?cursor=before-", "op_"),
    "console.review_by_reason": time_get("/console/review?reason=review_required", "op_"),
    "console.review_by_owner": time_get("/console/review?owner={account}", "No hold matches"),
    "console.review_by_amount": time_get(
        "/console/review?currency=TON&min_amount=5", "No hold matches"
    ),
    "console.controls": time_get("/console/controls", "Signing"),
    "console.batches": time_get("/console/batches", "file_"),
    "console.batches_unfinished": time_get("/console/batches?unfinished=true", "No file has"),
    "console.batch": time_get("/console/batch?name={batch}", "op_"),
    "console.liabilities": time_get("/console/reports/liabilities", "Hot wallets"),
    "console.liabilities_of_day": time_get("/console/reports/liabilities?day={month_ago}", "Hot"),
    "console.fees": time_get("/console/reports/fees?{last_month}", "Whole period"),
    "console.statement": time_get(
        "/console/reports/statement?account={account}&{last_month}", "op_"
    ),
    "console.statement_last_page": time_get(
        "/console/reports/statement?account={account}&{old_days}&cursor=before-", "op_"
    ),
    "console.entries": time_get("/console/reports/entries", "Movement"),
    "console.entries_by_everything": time_get(
        f"/console/reports/entries?{{old_days}}&{_ALL_FILTERS}", "op_"
    ),
    "console.audit": time_get("/console/reports/audit", "Details"),
    "console.audit_by_date_and_action": time_get(
        "/console/reports/audit?{old_days}&action=decision", "op_"
    ),
    "console.operation": time_get("/console/operations/{id}", "{key}"),
    "console.account": time_get("/console/account?name={account}", "op_"),
    "console.search_key": time_get("/console/search?q={key}", "{id}"),
    "console.search_address": time_get("/console/search?q={address}", "{id}"),
    "console.search_account": time_get("/console/search?q={account}", "op_"),
    "console.search_hash": time_get("/console/search?q={hash}", "{id}"),
    "console.search_short_id": time_get("/console/search?q={short_id}", "{id}"),
    "console.search_nothing": time_get("/console/search?q=nothing"),
    "console.confirmation": actions.measure_console_action,
    # The command line
    "cli.help": time_command("--help"),
    "cli.config_check": time_command("config check"),
    "cli.show": time_command("show {id}"),
    "cli.list": time_command("list"),
    "cli.doctor": time_command("doctor", max_samples=1),
    "cli.search": time_command("search {hash}", max_samples=1),
    "cli.entries": time_command("entries --account {account}", max_samples=1),
    "cli.batches_list": time_command("batches list --all", max_samples=1),
    "cli.wallet_list": time_command("wallet list", max_samples=1),
    # The ledger
    "ledger.reconcile_routinely": time_call(
        lambda service: service.client.container.reconciler.reconcile(recount=False).agrees, 5
    ),
    "ledger.reconcile": time_command("reconcile", max_samples=1),
    "ledger.export_month": time_command(
        "export entries --from {month_ago} --to {today}", max_samples=1
    ),
    "ledger.export_statement": time_command(
        "export statement {account} --from {month_ago} --to {today}", max_samples=1
    ),
    "ledger.export_operations": time_command("export operations --batch {batch}", max_samples=1),
    "ledger.export_balances": time_command("export balances --date {today}", max_samples=1),
    "ledger.export_audit": time_command(
        "export audit --from {month_ago} --to {today}", max_samples=1
    ),
    # HTTP writes
    "http.deposit_details": time_post("/v1/accounts/{account}/deposit-details", {}),
    "http.preview": time_post(
        "/v1/previews",
        lambda service: {
            "kind": "withdrawal",
            "request": web.build_withdrawal(service, service.account),
        },
    ),
    "http.quote": time_post(
        "/v1/quotes", lambda service: {"account": service.account, **web.QUOTE_FIELDS}
    ),
    "http.withdraw": time_submission("/v1/withdrawals", web.build_withdrawal),
    "http.transfer": time_submission("/v1/transfers", web.build_transfer),
    "http.swap": time_submission("/v1/swaps", web.build_swap),
    "http.approve": time_hold_action("approve", "completed"),
    "http.reject": time_hold_action("reject", "rejected"),
    "http.cancel": time_hold_action("cancel", "cancelled"),
    "http.quote_lookup": actions.measure_quote_lookup,
    "http.signal": actions.time_end_of_wait("signalled", "signals/confirmed", operator=False),
    "http.end_delay": actions.time_end_of_wait("delayed", "end-delay", operator=True),
    "http.freeze": actions.time_toggle("/v1/freezes", "/v1/freezes/lift", name="{account}"),
    "http.pause": actions.time_toggle("/v1/signing/pause", "/v1/signing/resume"),
    "http.return": actions.measure_return,
    "http.sweep": actions.measure_sweep,
    "http.approve_file": actions.time_file_decision("files/{}/approve", "completed"),
    "http.cancel_batch": actions.time_file_decision("cancel", "cancelled"),
    "http.import_comments": actions.measure_comment_import,
    "http.batch": web.measure_batch,
    "http.submissions": web.measure_submissions,
    # Money operations, timed to completion
    "money.deposits": money.measure_deposits,
    "money.transfers": money.measure_transfers,
    "money.withdrawals": partial(money.measure_withdrawals, account_count=100),
    "money.withdrawals_from_one_account": partial(money.measure_withdrawals, account_count=1),
    "money.swaps": money.measure_swaps,
    "memory.worker": measure_worker_memory,  # After the worker has run every kind of step.
    "webhooks": web.measure_webhooks,  # Last, since it changes the configuration.
}

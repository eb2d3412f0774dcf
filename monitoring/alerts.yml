# Prometheus rules for the metrics of `tonrail serve`, scraped under the job name "tonrail".
# Every API process reports the same figures from Postgres, so each rule drops `instance`.
# `page` means wake somebody; `ticket` can wait for working hours. docs/runbook.md says what to do.
groups:
  - name: tonrail
    rules:
      - alert: TonrailDown
        expr: absent(up{job="tonrail"} == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No metrics. The API or Postgres is down, or the scraper's key is revoked.

      - alert: TonrailDependencyFailing
        expr: max without (instance) (tonrail_dependency_failing) == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.dependency }} is failing. The console's overview shows its last error."

      - alert: TonrailRunsOverdue
        # A large payout file is queued behind single requests by design, so bulk work gets an hour.
        expr: >
          max without (instance) (tonrail_oldest_due_run_seconds{priority="single"}) > 60
          or max without (instance) (tonrail_oldest_due_run_seconds{priority="bulk"}) > 3600
        for: 2m
        labels: {severity: page}
        annotations:
          summary: A run has waited {{ $value | humanizeDuration }} for a worker at {{ $labels.step }}.

      - alert: TonrailStepWaitLong
        expr: >
          max without (instance) (tonrail_step_wait_seconds{priority="single", reason=~"screening_queued|rate_limited"}) > 300
          or max without (instance) (tonrail_step_wait_seconds{priority="bulk", reason=~"screening_queued|rate_limited"}) > 3600
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: A run has waited {{ $value | humanizeDuration }} for a rate limit at {{ $labels.step }}.

      - alert: TonrailRunsBlocked
        expr: max without (instance) (tonrail_blocked_runs{reason!="signing_paused"}) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} operations are blocked by {{ $labels.reason }}."

      - alert: TonrailTechnicalHold
        expr: max without (instance) (tonrail_held_runs{reason=~"step_error|worker_lost|stranded"}) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} operations are held by {{ $labels.reason }} and need an engineer."

      - alert: TonrailReviewOverdue
        expr: max without (instance) (tonrail_oldest_hold_seconds) > 24 * 3600
        labels: {severity: ticket}
        annotations:
          summary: An operation has waited {{ $value | humanizeDuration }} for an operator.

      - alert: TonrailTransferUnconfirmed
        expr: max without (instance) (tonrail_oldest_unconfirmed_transfer_seconds) > 900
        for: 2m
        labels: {severity: page}
        annotations:
          summary: A transfer was signed {{ $value | humanizeDuration }} ago and the chain has not decided it.

      - alert: TonrailFollowerBehind
        expr: max without (instance) (tonrail_follower_lag_seconds) > 60
        for: 2m
        labels: {severity: page}
        annotations:
          summary: The {{ $labels.currency }} wallet's history has not been read to its end for over a minute.

      - alert: TonrailDepositScanBehind
        expr: max without (instance) (tonrail_deposit_scan_lag_seconds) > 300
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Deposits to customers' own addresses have not been seen for {{ $value | humanizeDuration }}.

      - alert: TonrailLiquidityLow
        # At the last hour's rate of spending, less than an hour is left.
        expr: min without (instance) (predict_linear(tonrail_wallet_liquidity[1h], 3600)) < 0
        for: 15m
        labels: {severity: page}
        annotations:
          summary: The hot wallet will run out of {{ $labels.currency }} within an hour.

      - alert: TonrailTreasuryLow
        expr: min without (instance) (tonrail_house_funds{currency="TON"}) < 5
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: The service has {{ $value | humanize }} TON of its own left for network fees.

      - alert: TonrailUnknownTransfer
        expr: max without (instance) (tonrail_unknown_transfers) > 0
        labels: {severity: page}
        annotations:
          summary: The wallet sent money that this database did not sign. Signing has stopped, unless that wallet is declared stolen.

      - alert: TonrailRestoreDetected
        expr: max without (instance) (tonrail_restore_detected) == 1
        labels: {severity: page}
        annotations:
          summary: Postgres may have lost commits. Payouts, swaps and transfers wait for an operator.
      - alert: TonrailOutflowNearLimit
        expr: >
          max without (instance) (tonrail_unreviewed_outflow)
          / max without (instance) (tonrail_unreviewed_outflow_limit) >= 0.8
        labels: {severity: page}
        annotations:
          summary: Unreviewed {{ $labels.currency }} outflow is at {{ $value | humanizePercentage }} of its 24-hour limit.
      - alert: TonrailCurrencyBlocked
        expr: max without (instance) (tonrail_currency_blocked) == 1
        labels: {severity: page}
        annotations:
          summary: Nothing is signed in {{ $labels.currency }} ({{ $labels.reason }}).

      - alert: TonrailSigningPaused
        expr: max without (instance) (tonrail_signing_paused) == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: An operator paused signing over an hour ago.

      - alert: TonrailWebhooksUndelivered
        expr: max without (instance) (tonrail_oldest_undelivered_webhook_seconds) > 900
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: A webhook has been undelivered for {{ $value | humanizeDuration }}.

      - alert: TonrailReconciliationGap
        expr: min without (instance) (tonrail_reconciliation_agrees) == 0
        labels: {severity: page}
        annotations:
          summary: The ledger differs from the chain, or is inconsistent. A shortfall stops signing.

      - alert: TonrailReconciliationStale
        expr: max without (instance) (tonrail_reconciliation_age_seconds) > 3600
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: No reconciliation has finished for over an hour.

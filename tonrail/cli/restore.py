"""`tonrail restore`."""

import time
from typing import Annotated, Any

import typer

from tonrail.cli.connection import OPERATOR, Reason, open_client
from tonrail.cli.printing import UNFINISHED, parse_time, print_line, print_table
from tonrail.cli.unknown import list_unknown
from tonrail_client import Client

_PATH = "/v1/restore"
_POLL_SECONDS = 0.5
_CHECKLIST = """
If Postgres was restored or failed over, repeat what happened after its last surviving commit:
  1. Revoke and create keys. Freeze, pause, cancel and reject again: otherwise these are paid.
  2. Have the producers repeat their imports of deposit comments, and only then ask for the
     deposit details of their newer customers again.
  3. Have them submit their requests again with the same keys, oldest first, except swaps and
     what was cancelled or rejected, and send their signals again.
  4. Repeat approvals, assignments, returns, sweeps and rotations. End the delay of each payout
     that matches an unknown transfer.
If it was not, somebody else has the key: see "A transfer that is not ours" in docs/runbook.md.
"""


def recover_from_restore(
    reason: Reason,
    declare: Annotated[
        bool, typer.Option("--declare", help="Stop payouts now, for a restore that you know of.")
    ] = False,
) -> None:
    """After Postgres lost commits: read the chain, bind what matches, and ask to resume.

    It is safe to interrupt and to repeat.
    """
    with open_client(OPERATOR) as client:
        if declare:
            client.post_json(f"{_PATH}/declare", {"reason": reason})
        state = client.get_json(_PATH)
        if state["evidence"]:
            _print_evidence(state)
            state = _wait_for_chain(client, state)
        counts = client.post_json(f"{_PATH}/match", {"reason": reason})
        print_line(f"Transfers bound: {counts['bound_transfer_count']}.")
        print_line(f"Deposits matched to their owners: {counts['matched_deposit_count']}.")
        if not state["evidence"]:
            print_line("There is no evidence of lost commits, so there is nothing to resume.")
            return
        print_line(_CHECKLIST)
        decision = {"evidence_id": state["evidence_id"], "reason": reason}
        if client.get_json(_PATH)["unknown_transfer_count"]:
            list_unknown()
            if _confirm_transfers(state["stopped_transfer_count"]):
                client.post_json(f"{_PATH}/allow-transfers", decision)
            print_line("Run this command again when the producers have submitted these.")
            raise typer.Exit(UNFINISHED)
        if not typer.confirm("Is all of that done? Resume payouts, swaps and transfers?"):
            raise typer.Exit(UNFINISHED)
        block_reason = client.post_json(f"{_PATH}/resume", decision)["reason"]
        print_line(f"Resumed, but signing waits: {block_reason}." if block_reason else "Resumed.")


def _print_evidence(state: dict[str, Any]) -> None:
    print_line("Payouts, swaps and transfers were stopped on this evidence:")
    rows = [
        (parse_time(row["seen_at"]), row["kind"], row["count"], row["detail"])
        for row in state["evidence"]
    ]
    print_table(("First seen", "Kind", "Count", "Detail"), rows)


def _wait_for_chain(client: Client, shown: dict[str, Any]) -> dict[str, Any]:
    """Return the state once the chain is read. Print the evidence again if there is more."""
    state = shown
    if not state["is_chain_read"]:
        print_line(
            f"Waiting {state['wait_seconds']:.0f} s or more, until every lost message has expired "
            "and the chain is read. A worker must be running."
        )
    while not state["is_chain_read"]:
        time.sleep(_POLL_SECONDS)
        state = client.get_json(_PATH)
    if state["evidence_id"] != shown["evidence_id"]:
        _print_evidence(state)
    return state


def _confirm_transfers(stopped_count: int) -> bool:
    return stopped_count > 0 and typer.confirm(
        f"Internal transfers that are stopped: {stopped_count}. A payout above may need one for "
        "its funds. Are steps 1 to 3 done? Let internal transfers run?"
    )

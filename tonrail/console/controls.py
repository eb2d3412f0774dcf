"""The page of the actions that name no operation: the signing pause, freezes and sweeps."""

import secrets

from fastapi import APIRouter, Response

from tonrail.console.access import SignedIn

router = APIRouter()


@router.get("/controls")
def show_controls(session: SignedIn) -> Response:
    container, caller = session.container, session.caller
    sweeps = container.operations.list_operations(caller, kind="sweep", limit=5).items
    return session.render_page(
        "controls.html",
        wallet=container.status.get_wallet_state(caller),
        freezes=container.freezes.list_freezes(caller),
        sweeps=sweeps,
        # The idempotency key, so that a form that is sent twice starts one sweep.
        sweep_key=f"console-{secrets.token_hex(12)}",
    )

"""Handles every action's form: confirmation, the result's notice, and refusals that keep input."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from fastapi import APIRouter, Response
from starlette.datastructures import QueryParams

from tonrail.console import labels
from tonrail.console.access import AnonymousForm, Notice, Session, SignedIn
from tonrail.console.actions import ACTIONS, Action, Target
from tonrail.console.rendering import get_local_path, redirect
from tonrail.web.refusals import get_status_code
from worker.services.review_queue import Review
from workflows.errors import InvalidRequest, Refusal

router = APIRouter()

_MAX_TARGETS = 100
_REPEAT_WINDOW = timedelta(minutes=1)


@router.post("/actions")
def submit_action(form: AnonymousForm, session: SignedIn) -> Response:
    session.caller.require_role("operator")
    action, targets = _parse_form(form)
    if not session.is_own_form(form):
        text = "Nothing was recorded: this form is from another sign-in. Check it, and confirm."
        return _render_form(session, form, targets, [Notice("bad", text)], 403)
    if "confirmed" not in form:
        if warning := _check_name_known(session, form):
            return _render_form(session, form, targets, [warning])
        if _needs_confirmation(session, form["action"], targets):
            return _render_form(session, form, targets, [])

    short_ids: defaultdict[Notice, list[str]] = defaultdict(list)
    refused_targets, status = [], 200
    for target in targets or [Target()]:
        try:
            notice = Notice("good", action.apply(session, form, target))
        except Refusal as refusal:
            if _is_repeat(session, form, target, refusal):
                notice = Notice("good", "You sent this twice. It was recorded once.")
            else:
                notice, status = Notice("bad", _describe_refusal(refusal)), get_status_code(refusal)
                refused_targets += [target] if targets else []
        short_ids[notice].append(f"…{target.operation_id[-6:]}")
    notices = [
        Notice(tone, f"{', '.join(ids)}: {text}" if len(targets) > 1 else text)
        for (tone, text), ids in short_ids.items()
    ]
    if status != 200:
        return _render_form(session, form, refused_targets, notices, status)
    session.store_notices(notices)
    return redirect(_get_return_path(form))


@router.get("/actions")
def resume_action(session: SignedIn) -> Response:
    """Show the form that arrived after its session had ended, for confirmation."""
    if not (encoded := session.container.access.pop_flash(session.token).get("form")):
        return redirect("/")
    session.caller.require_role("operator")
    form = QueryParams(encoded)
    notice = Notice("warn", "This is not recorded yet. Check it, and confirm.")
    return _render_form(session, form, _parse_form(form)[1], [notice])


def _parse_form(form: QueryParams) -> tuple[Action, list[Target]]:
    if (name := form.get("action", "")) not in ACTIONS:
        raise InvalidRequest(f"{name[:40]!r} is not one that the console offers", field="action")
    if ACTIONS[name].scope in ("batch", "installation"):
        return ACTIONS[name], []
    values = dict.fromkeys(form.getlist("target"))
    if len(values) > _MAX_TARGETS:
        raise InvalidRequest(f"select at most {_MAX_TARGETS} operations, not {len(values)}")
    if not values:
        raise InvalidRequest("no operation is selected")
    return ACTIONS[name], [Target(*value.split(" ", 1)) for value in values]


def _load_reviews(session: Session, targets: Sequence[Target]) -> list[Review]:
    """Return the review of each of `targets`. A hold other than the target's is left out."""
    queue = session.container.review_queue
    reviews = []
    for target in targets:
        (review,) = queue.get_reviews(session.caller, [target.operation_id])
        hold = review.hold if review.hold_id == target.hold_id else None
        reviews.append(Review(review.operation, target.hold_id, hold, review.context))
    return reviews


def _needs_confirmation(session: Session, name: str, targets: Sequence[Target]) -> bool:
    action = ACTIONS[name]
    if action.scope != "hold" or len(targets) > 1:
        return action.is_final or len(targets) > 1
    hold = _load_reviews(session, targets)[0].hold
    if hold is None or name not in hold.actions:
        return False  # The service refuses it, and says why.
    if name == "approve":
        is_last = len(hold.approved_by) + 1 >= hold.approvals_needed
        return is_last and session.caller.name not in hold.approved_by
    return action.is_final or bool(hold.approved_by)


def _check_name_known(session: Session, form: QueryParams) -> Notice | None:
    """Return a warning if `form` freezes a name that is neither an account nor a customer."""
    container, caller, name = session.container, session.caller, form.get("name", "").strip()
    if (
        form["action"] != "freeze"
        or not (name and name.isprintable())
        or container.support.is_known_account(caller, name)
        or container.operations.list_operations(caller, customer=name, limit=1).items
    ):
        return None
    return Notice("warn", f"No account or customer is named {name}. Check the spelling.")


def _is_repeat(session: Session, form: QueryParams, target: Target, refusal: Refusal) -> bool:
    """Return whether `refusal` only means that the caller has just sent the same form."""
    subject = target.operation_id or form.get("name") or form.get("file_id")
    if isinstance(refusal, InvalidRequest) or not subject:
        return False
    expected = {name: form.get(name, "").strip() for name in ("reason", "account")}
    expected["hold"] = target.hold_id
    return any(
        (record.actor, record.action) == (session.caller.name, form["action"])
        and datetime.now(UTC) - record.at < _REPEAT_WINDOW
        and all(record.details.get(name, value) == value for name, value in expected.items())
        for record in session.container.audit_trail.list_records(session.caller, [subject]).items
    )


def _describe_refusal(refusal: Refusal) -> str:
    label = labels.FIELDS.get(refusal.field or "") if isinstance(refusal, InvalidRequest) else None
    return f"Not done. {label}: {refusal.cause}." if label else f"Not done: {refusal.cause}."


def _get_return_path(form: QueryParams) -> str:
    """Return the page that `form` came from. In the queue, it ends at the first decided row."""
    path, rows = get_local_path(form.get("return_to", "")), form.get("rows", "").split()
    for value in form.getlist("target"):
        if (operation_id := value.partition(" ")[0]) in rows:
            return f"{path}#row-{rows.index(operation_id)}"
    return path


def _render_form(
    session: Session,
    form: QueryParams,
    targets: Sequence[Target],
    notices: Sequence[Notice],
    status: int = 200,
) -> Response:
    action, reviews = ACTIONS[form["action"]], _load_reviews(session, targets)
    batch = None
    if action.scope == "batch":
        batch = session.container.batches.get_batch(
            session.caller, form.get("batch", ""), by_account=False
        )
    return session.render_page(
        "action.html",
        status,
        action=action,
        form=form,
        reviews=reviews,
        batch=batch,
        can_submit=action.scope != "hold" or any(review.hold for review in reviews),
        form_notices=notices,
        return_path=_get_return_path(form),
    )

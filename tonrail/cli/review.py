"""`tonrail review`: the queue of holds, and what people decide about them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import typer

from tonrail.cli.connection import OPERATOR, Reason, open_client
from tonrail.cli.options import Comment
from tonrail.cli.paging import iterate_items
from tonrail.cli.printing import Json, parse_time, print_json, print_line, print_table
from tonrail_client import Client, Operation, Refusal
from workflows.errors import InvalidRequest

app = typer.Typer(
    help="Holds that wait for a person, who is named by TONRAIL_OPERATOR_KEY.", no_args_is_help=True
)

_IDS_HELP = "Holds' ids, from `review list`. An operation's id shows its hold and asks first."
Ids = Annotated[list[str] | None, typer.Argument(help=_IDS_HELP, show_default=False)]
All = Annotated[
    bool, typer.Option("--all", help="Every hold that allows this. Shows them and asks first.")
]
HeldFor = Annotated[str | None, typer.Option(help="Only holds for this, such as aml_risk.")]
Owner = Annotated[str | None, typer.Option("--of", help="Only this account's or customer's.")]
CurrencyCode = Annotated[str | None, typer.Option(help="Only holds in this currency.")]
MinAmount = Annotated[str | None, typer.Option(help="Only holds of this amount or more.")]
MaxAmount = Annotated[str | None, typer.Option(help="Only holds of this amount or less.")]


class Review(NamedTuple):
    operation: Operation
    hold_id: str | None
    hold: dict[str, Any] | None
    """None unless the hold `hold_id` is open."""
    context: dict[str, Any]


@app.command("list")
def list_holds(
    held_for: HeldFor = None,
    owner: Owner = None,
    currency: CurrencyCode = None,
    min_amount: MinAmount = None,
    max_amount: MaxAmount = None,
    as_json: Json = False,
) -> None:
    """Show every open hold, oldest first."""
    filters = {"currency": currency, "min_amount": min_amount, "max_amount": max_amount}
    with open_client(OPERATOR, as_json) as client:
        reviews = _parse_reviews(
            iterate_items(client, "/v1/reviews", held_for=held_for, owner=owner, **filters)
        )
    if as_json:
        print_json(
            [
                {**hold, "operation": operation, "context": context}
                for operation, _, hold, context in reviews
                if hold
            ]
        )
    elif reviews:
        _print_reviews(reviews)
    else:
        print_line("No hold is open.", err=True)


def _add_command(action: str, summary: str) -> None:
    def run_action(
        reason: Reason,
        ids: Ids = None,
        select_all: All = False,
        held_for: HeldFor = None,
        owner: Owner = None,
        currency: CurrencyCode = None,
        min_amount: MinAmount = None,
        max_amount: MaxAmount = None,
        as_json: Json = False,
    ) -> None:
        filters = {"held_for": held_for, "owner": owner, "currency": currency}
        filters |= {"min_amount": min_amount, "max_amount": max_amount}
        with open_client(OPERATOR, as_json) as client:
            reviews = _select_reviews(client, action, reason, ids, select_all, **filters)
            _apply_action(client, action, reviews, {"reason": reason}, as_json)

    app.command(action, help=summary)(run_action)


_add_command("approve", "Approve. An operation goes on once enough different people have.")
_add_command("reject", "Reject. Reserved funds are released; a deposit stays in quarantine.")
_add_command("retry", "Run the step again, such as after fixing what stopped it.")
_add_command("rescreen", "Buy a new screening of the address, and apply the policy to it.")


@app.command("assign")
def assign(
    account: Annotated[str, typer.Option(help="The account to credit.")],
    reason: Reason,
    ids: Ids = None,
    customer: Annotated[str | None, typer.Option(help="The person in a pooled account.")] = None,
    new_account: Annotated[
        bool, typer.Option("--new-account", help="Accept an account or customer never used before.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Say whose the deposits with a missing or unknown comment are."""
    body = {"reason": reason, "account": account, "customer": customer, "new_account": new_account}
    with open_client(OPERATOR, as_json) as client:
        reviews = _select_reviews(client, "assign", reason, ids)
        _apply_action(client, "assign", reviews, body, as_json)


@app.command("return")
def return_deposits(
    address: Annotated[str, typer.Option(help="Ask the payer: the sender may be an exchange.")],
    reason: Reason,
    ids: Ids = None,
    comment: Comment = None,
    as_json: Json = False,
) -> None:
    """Send held, blocked or rejected deposits out again. Each return then needs two approvals."""
    body = {"reason": reason, "address": address, "comment": comment}
    with open_client(OPERATOR, as_json) as client:
        reviews = _select_reviews(client, "return", reason, ids)
        _apply_action(client, "return", reviews, body, as_json)


def _parse_reviews(items: Iterable[dict[str, Any]]) -> list[Review]:
    return [
        Review(Operation(item["operation"]), item["hold_id"], item["hold"], item["context"])
        for item in items
    ]


def _select_reviews(
    client: Client,
    action: str,
    reason: str,
    ids: list[str] | None,
    select_all: bool = False,
    **filters: str | None,
) -> list[Review]:
    """Only holds that the person has named or been shown: there is no way to skip the question."""
    if not reason.strip():
        raise InvalidRequest("must not be empty", field="reason")
    if ids and (select_all or any(value is not None for value in filters.values())):
        raise InvalidRequest("give either ids, or --all with its filters")
    if ids:
        reviews = _parse_reviews(
            client.post_json("/v1/reviews/lookup", {"ids": ids}, idempotent=True)["items"]
        )
        if all(review.hold_id in ids for review in reviews):
            return reviews
    elif select_all:
        reviews = _parse_reviews(iterate_items(client, "/v1/reviews", action=action, **filters))
        if not reviews:
            print_line(f"There is no hold for you to {action}.", err=True)
            return []
    else:
        raise InvalidRequest(f"name the holds to {action}; `tonrail review list` shows them")
    _print_reviews(reviews, err=True)
    these = "this" if len(reviews) == 1 else f"these {len(reviews)}"
    typer.confirm(f"{action.capitalize()} {these}?", abort=True, err=True)
    return reviews


def _apply_action(
    client: Client,
    action: str,
    reviews: Sequence[Review],
    body: Mapping[str, object],
    as_json: bool,
) -> None:
    """Each has its own commit and result, so one that is refused does not stop the others."""
    results: list[dict[str, Any]] = []
    for review in reviews:
        result: dict[str, Any] = {"hold_id": review.hold_id, "operation_id": review.operation.id}
        path = f"/v1/operations/{review.operation.id}/{action}"
        # An operation that is not held has no hold id. The server then says what its status is.
        hold_id = review.hold_id or (None if action == "return" else "none")
        try:
            after = result["operation"] = Operation(
                client.post_json(path, {**body, "hold_id": hold_id})
            )
            line = _describe_result(review, after)
        except Refusal as refusal:
            result["error"] = {"code": refusal.code, "field": refusal.field, "detail": str(refusal)}
            line = f"refused: {refusal}"
        results.append(result)
        if not as_json:
            print_line(
                f"{review.operation.id}  {line}", colour="red" if "error" in result else None
            )
    if as_json:
        print_json(results)
    if refused := sum("error" in result for result in results):
        print_line(f"Error: {refused} of {len(results)} refused", err=True)
        raise typer.Exit(1)


def _describe_result(review: Review, after: Operation) -> str:
    if after.id != review.operation.id:
        return f"its return is {after.id}, which needs two approvals"
    if after.status == "held" and after.hold_id == review.hold_id:
        return "approved, and waits for another person"
    return f"is {after.status}" + (f" ({after.reason})" if after.reason else "")


def _print_reviews(reviews: Sequence[Review], *, err: bool = False) -> None:
    for review in reviews:
        operation, hold, request = review.operation, review.hold, review.operation.request
        money = operation.currency and f"{operation.amount} {operation.currency}"
        facts: dict[str, object] = {
            "Hold": review.hold_id,
            "Operation": f"{operation.id}  {operation.kind}  {money or ''}",
            "Account": _format_owner(operation.account, operation.customer),
            "Started by": operation.submitted_by,
            "From" if operation.kind == "deposit" else "To": request.get("address")
            or request.get("to_account"),
            "Comment": request.get("comment"),
            "Returns": request.get("deposit_id"),
        }
        if operation.kind == "return" and (deposit := request.get("deposit")):
            facts |= {
                "Deposit of": _format_owner(deposit["account"], deposit["customer"]),
                "Stopped for": deposit["held_for"],
                "Screening": deposit["screening"],
            }
        if hold:
            approvers = ", ".join(hold["approved_by"]) or "nobody"
            facts |= {
                "Held for": ": ".join(filter(None, [hold["reason"], hold["detail"]])),
                "Since": parse_time(hold["opened_at"]),
                "Approved by": "approve" in hold["actions"]
                and f"{approvers} (needs {hold['approvals_needed']})",
                "Actions": ", ".join(hold["actions"]),
            }
        else:
            facts["Status"] = operation.status
        rows = [*facts.items(), *_list_context_facts(review.context)]
        print_table(None, [(f"{name:<11}", value) for name, value in rows if value], err=err)
        print_line(err=err)


def _list_context_facts(context: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    yield "Rule", context["rule"]
    if screening := context["screening"]:
        yield "Address", f"{screening['verdict']}: {screening.get('rule')}"
    for hold in context["earlier_holds"]:
        decisions = [
            f"{decision['action']} by {decision['operator']}: {decision['reason']}"
            for decision in hold["decisions"]
        ]
        yield "Held before", "; ".join(filter(None, [hold["reason"], hold["detail"], *decisions]))
    for freeze in context["freezes"]:
        yield "Frozen", f"{freeze['customer']}, by {freeze['person']}: {freeze['reason']}"


def _format_owner(account: str | None, customer: str | None) -> str:
    return " / ".join(dict.fromkeys(filter(None, [account, customer])))

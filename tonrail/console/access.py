"""Signing in with a personal key, and making sure that a form came from the console."""

import hmac
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, NamedTuple
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, Request, Response
from starlette.datastructures import QueryParams

from tonrail.console.rendering import ROOT, format_address, get_local_path, redirect, render
from tonrail.web.request_body import read_body
from worker.container import Container
from workflows.access import Caller
from workflows.errors import Forbidden

router = APIRouter()

COOKIE = "tonrail_session"
MAX_FORM_BYTES = 64 * 1024
MAX_HOLDS_COUNTED = 1000


class SignedOut(Exception):
    pass


class Notice(NamedTuple):
    tone: str
    text: str


@dataclass(frozen=True, slots=True)
class Session:
    caller: Caller
    container: Container
    token: str
    open_hold_count: int
    path: str
    """The requested path with its query."""
    is_refresh: bool
    """Whether `live.js` sent the request. It must not consume another tab's notices."""

    @property
    def form_token(self) -> str:
        return hmac.new(self.token.encode(), b"form", "sha256").hexdigest()

    @property
    def is_testnet(self) -> bool:
        return self.container.configuration.network == "testnet"

    @property
    def currency_options(self) -> list[tuple[str, str]]:
        return [(code, code) for code in self.container.configuration.currencies]

    @property
    def cold_address_options(self) -> list[tuple[str, str]]:
        addresses = sorted(self.container.configuration.treasury.cold)
        return [(raw, format_address(raw, self.is_testnet)) for raw in addresses]

    def is_own_form(self, form: QueryParams) -> bool:
        return hmac.compare_digest(form.get("token", "").encode(), self.form_token.encode())

    def store_notices(self, notices: Iterable[Notice]) -> None:
        """Show `notices` once, on this session's next page. No link can make one appear."""
        self.container.access.store_flash(self.token, {"notices": list(notices)})

    def render_page(self, template: str, status_code: int = 200, /, **values: object) -> Response:
        flash = {} if self.is_refresh else self.container.access.pop_flash(self.token)
        return render(
            template,
            status_code,
            session=self,
            testnet=self.is_testnet,
            notices=[Notice(*notice) for notice in flash.get("notices", ())],
            **values,
        )


def get_requested_path(request: Request) -> str:
    # The path as it was sent: decoding it would change a name that holds "?" or "%".
    path: str = request.scope["raw_path"].decode(errors="replace")
    return f"{path}?{request.url.query}" if request.url.query else path


def _load_session(request: Request) -> Session:
    container, token = request.app.state.container, request.cookies.get(COOKIE)
    caller = token and container.access.authenticate_session(token)
    if not (token and caller):
        raise SignedOut
    session = request.state.session = Session(
        caller,
        container,
        token,
        container.review_queue.count_holds(caller, MAX_HOLDS_COUNTED),
        get_requested_path(request),
        is_refresh="x-refresh" in request.headers,
    )
    return session


async def _read_form(request: Request) -> QueryParams:
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    # Browsers name the site only over HTTPS and on loopback; elsewhere the origin must tell.
    if site not in (None, "same-origin") or (
        not site and origin and origin.partition("://")[2] != request.headers.get("host")
    ):
        raise Forbidden("this form was sent from another site")
    body = await read_body(request, MAX_FORM_BYTES)
    form = request.state.form = QueryParams(parse_qsl(body.decode(errors="replace")))
    return form


SignedIn = Annotated[Session, Depends(_load_session)]
AnonymousForm = Annotated[QueryParams, Depends(_read_form)]
"""List it before `SignedIn`, so that the form is kept if the session has ended."""


def ask_to_sign_in(request: Request) -> Response:
    """Answer `request`, which has no session. An action's form is carried through the sign-in."""
    if request.method == "GET":
        return redirect(f"/sign-in?{urlencode({'next': get_requested_path(request)})}")
    form = getattr(request.state, "form", QueryParams())
    if "action" not in form:
        return redirect("/sign-in")
    problem = "Your session had ended, so your decision was not recorded. Sign in to send it again."
    pending_form = urlencode([field for field in form.multi_items() if field[0] != "token"])
    return render("sign_in.html", 401, next="", pending_form=pending_form, problem=problem)


@router.get("/sign-in")
async def show_sign_in(next: str = "") -> Response:
    return render("sign_in.html", next=next, pending_form="")


@router.post("/sign-in")
def sign_in(request: Request, form: AnonymousForm) -> Response:
    access = request.app.state.container.access
    next_path, pending_form = form.get("next", ""), form.get("pending_form", "")
    try:
        token = access.start_session(form.get("key", ""), request.cookies.get(COOKIE))
    except Forbidden:
        problem = "That is not an operator's or a viewer's key, or it has been revoked."
        return render(
            "sign_in.html", 403, next=next_path, pending_form=pending_form, problem=problem
        )
    if pending_form:
        access.store_flash(token, {"form": pending_form.replace("\0", "")})
    response = redirect("/actions" if pending_form else get_local_path(next_path))
    response.set_cookie(
        COOKIE,
        token,
        path=ROOT,
        httponly=True,
        samesite="lax",
        # The browser's origin shows TLS even when a proxy ends it.
        secure=request.headers.get("origin", request.url.scheme).startswith("https"),
    )
    return response


@router.post("/sign-out")
def sign_out(form: AnonymousForm, session: SignedIn) -> Response:
    if not session.is_own_form(form):
        raise Forbidden("this form is from another sign-in; load the page again")
    session.container.access.end_session(session.token)
    response = redirect("/sign-in")
    response.delete_cookie(COOKIE, path=ROOT)
    return response

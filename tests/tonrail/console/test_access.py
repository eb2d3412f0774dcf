"""Console authentication, sessions and cross-site request protection."""

import pytest

from adapters.postgres.access import api_keys
from tests.support.console import ConsoleClient, extract_text, serve_console
from tests.support.driver import generate_name
from tonrail.console.actions import ACTIONS
from worker.container import Container

PAGES = [
    "/",
    "/operations",
    "/operations/x",
    "/review",
    "/workflows",
    "/search",
    "/account",
    "/controls",
    "/actions",
    "/operations.csv",
    "/batches",
    "/batch",
    *(f"/reports/{name}" for name in ("liabilities", "fees", "statement", "entries", "audit")),
    *(f"/reports/{name}.csv" for name in ("liabilities", "fees", "statement", "audit")),
]


def sign_in_new_user(driver, url, role):
    name = generate_name("person")
    return name, ConsoleClient(url, api_keys.create_key(driver.database, name, role))


def is_signed_out(page):
    return "/console/sign-in" in page.url


@pytest.mark.parametrize("path", PAGES)
def test_an_anonymous_request_is_redirected_to_sign_in(url, path):
    assert is_signed_out(ConsoleClient(url).get(path))


@pytest.mark.parametrize("key", ["TONRAIL_API_KEY", "tonrail_wrong", "", "\0ключ"])
def test_a_producers_or_an_unknown_key_does_not_sign_in(url, sandbox, key):
    key = sandbox.environment.get(key, key)
    anonymous_client = ConsoleClient(url)
    page = anonymous_client.post("/sign-in", {"key": key})

    assert page.status_code == 403
    assert not key or key not in page.text
    assert is_signed_out(anonymous_client.get("/"))


@pytest.mark.parametrize(
    ("next_url", "expected"),
    [
        ("/console/review?reason=a%20b", "/console/review?reason=a%20b"),
        ("https://elsewhere.example/console/", "/console/"),
        ("//elsewhere.example", "/console/"),
    ],
)
def test_sign_in_redirects_only_within_the_console(url, sandbox, next_url, expected):
    form = {"key": sandbox.environment["TONRAIL_OPERATOR_KEY"], "next": next_url}
    assert (
        ConsoleClient(url).post("/sign-in", form, allow_redirects=False).headers["location"]
        == expected
    )


def test_the_session_cookie_is_http_only_and_secure_behind_tls(url, sandbox):
    form = {"key": sandbox.environment["TONRAIL_OPERATOR_KEY"]}
    behind_a_proxy = {"Origin": "https://console.example", "Sec-Fetch-Site": "same-origin"}
    reply = ConsoleClient(url).post("/sign-in", form, headers=behind_a_proxy, allow_redirects=False)

    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(reply.headers["set-cookie"].split("; "))


def test_revoking_a_key_ends_its_session(driver, url):
    name, console = sign_in_new_user(driver, url, "operator")
    assert name in console.get_page_text("/")
    with driver.database.transaction() as transaction:
        api_keys.revoke_keys(transaction, name)

    assert is_signed_out(console.get("/"))


def test_a_session_expires(driver, url):
    name, console = sign_in_new_user(driver, url, "viewer")
    driver.database.execute(
        """UPDATE sessions SET expires_at = now()
           WHERE key_id = (SELECT id FROM api_keys WHERE name = %(name)s)""",
        name=name,
    )

    assert is_signed_out(console.get("/"))


def test_signing_out_invalidates_the_session_cookie(operator):
    copy = operator.session.cookies.copy()
    operator.post("/sign-out", {"token": operator.token})
    operator.session.cookies = copy

    assert is_signed_out(operator.get("/"))


def test_a_viewer_sees_a_hold_and_cannot_decide_it(driver, url, held_withdrawal):
    _, viewer = sign_in_new_user(driver, url, "viewer")
    page = viewer.get(f"/operations/{held_withdrawal.id}").text

    assert "0 of 2 approvals" in extract_text(page)
    assert 'name="action"' not in page
    for action in ("approve", "reject", "assign"):
        assert viewer.submit_hold_action(held_withdrawal, action).status_code == 403
    assert driver.operator.get_hold(held_withdrawal.id).approved_by == []


def test_a_form_requires_its_session_token_and_the_same_origin(
    driver, url, operator, held_withdrawal
):
    _, another = sign_in_new_user(driver, url, "operator")
    refused = [
        operator.submit_hold_action(held_withdrawal, "approve", token=None),
        operator.submit_hold_action(held_withdrawal, "approve", token="ошибка"),
        operator.submit_hold_action(held_withdrawal, "approve", token=another.token),
        operator.submit_hold_action(
            held_withdrawal, "approve", headers={"Sec-Fetch-Site": "same-site"}
        ),
        operator.submit_hold_action(
            held_withdrawal, "approve", headers={"Origin": "http://elsewhere.example"}
        ),
        operator.submit_hold_action(held_withdrawal, "approve", headers={"Origin": "null"}),
        ConsoleClient(url).post(
            "/sign-in",
            {"key": driver.sandbox.environment["TONRAIL_OPERATOR_KEY"]},
            headers={"Sec-Fetch-Site": "cross-site"},
        ),
    ]

    assert [reply.status_code for reply in refused] == [403] * len(refused)
    assert driver.operator.get_hold(held_withdrawal.id).approved_by == []
    assert (
        operator.submit_hold_action(held_withdrawal, "approve", headers={"Origin": url}).status_code
        == 200
    )
    assert driver.operator.get_hold(held_withdrawal.id).approved_by == ["first-operator"]


def test_a_page_cannot_be_framed_or_cached_and_loads_nothing_from_outside(operator):
    headers = operator.get("/").headers

    assert headers["cache-control"] == "no-store"
    assert "default-src 'none'" in headers["content-security-policy"]
    assert "frame-ancestors 'none'" in headers["content-security-policy"]


def test_an_oversized_form_is_refused(url):
    assert ConsoleClient(url).post("/sign-in", {"key": "x" * 70_000}).status_code == 413


def test_a_database_error_gives_a_503_page_without_the_host(sandbox):
    missing = sandbox.environment["TONRAIL_DATABASE_URL"].rpartition("/")[0] + "/missing"
    with serve_console(Container({**sandbox.environment, "TONRAIL_DATABASE_URL": missing})) as url:
        page = ConsoleClient(url).post("/sign-in", {"key": "any"})

    assert page.status_code == 503
    assert "cannot use its database" in page.text
    assert "127.0.0.1" not in page.text


def test_a_new_sign_in_ends_the_session_that_it_replaces(operator, sandbox):
    copy = operator.session.cookies.copy()
    operator.post("/sign-in", {"key": sandbox.environment["TONRAIL_SECOND_OPERATOR_KEY"]})
    operator.session.cookies = copy

    assert is_signed_out(operator.get("/"))


def test_a_viewer_can_take_no_action(driver, url):
    _, viewer = sign_in_new_user(driver, url, "viewer")

    assert {viewer.submit_action(action, name="x").status_code for action in ACTIONS} == {403}

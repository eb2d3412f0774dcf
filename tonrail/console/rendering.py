"""Templates, and how values look in them. Whatever a template prints is escaped."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from urllib.parse import urlencode

import jinja2
from fastapi import Response
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse
from markupsafe import Markup

from tonrail.console import labels
from tonrail.formatting.text import escape_unprintable
from tonrail.payouts.keys import RowKey
from workflows.address import Address, format_friendly_address

ROOT = "/console"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# Values that the base template reads and not every page sets.
_DEFAULT_VALUES: dict[str, object] = dict.fromkeys(
    ("session", "testnet", "notices", "problem", "q"), ""
)


def render(template: str, status: int = 200, /, **values: object) -> Response:
    text = _templates.get_template(template).render(_DEFAULT_VALUES | values, now=datetime.now(UTC))
    return HTMLResponse(text, status, _HEADERS)


def send_csv(name: str, chunks: Iterable[str]) -> Response:
    """Stream `chunks` as the file `name`.csv. Excel needs the byte order mark to read UTF-8."""
    headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(chain(["\ufeff"], chunks), headers=headers, media_type="text/csv")


def redirect(path: str) -> Response:
    return RedirectResponse(ROOT + path, 303, _HEADERS)


def get_local_path(url: str) -> str:
    """Return `url` relative to the console's root, or "/" if it leads elsewhere."""
    return url.removeprefix(ROOT) if url.startswith(f"{ROOT}/") else "/"


def build_link(path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{ROOT}{path}?{given}" if given else ROOT + path


def format_grouped_number(number: str | int) -> str:
    """Separate the thousands of `number`, without rounding."""
    whole, point, fraction = str(number).partition(".")
    sign = "−" if whole.startswith("-") else ""
    return f"{sign}{abs(int(whole)):,}{point}{fraction}"


def format_duration(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= length * 2:
            return f"{int(seconds // length)} {unit}"
    return f"{max(0, int(seconds))} s"


def format_address(address: object, testnet: bool) -> str:
    """Return `address` as it was given, but convert the raw form, which wallets do not show."""
    text = _format_value(address)
    # A plug-in's request may use the name for something else.
    with suppress(ValueError):
        if (parsed := Address.parse(text)).bounceable is None:
            return format_friendly_address(parsed.raw, testnet=testnet)
    return text


def _format_value(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ", ".join(value) or "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _escape_output(value: object) -> object:
    """Escape unprintable characters, with which a comment could reorder or hide other text."""
    return value if isinstance(value, Markup) else escape_unprintable(value)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_escape_output,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"link": build_link, "labels": labels}
_templates.filters |= {
    "grouped": format_grouped_number,
    "duration": format_duration,
    "address": format_address,
    "row_key": RowKey.parse,
    "plain": _format_value,
    "utc": lambda moment, pattern="%d %b %Y, %H:%M:%S": f"{moment.astimezone(UTC):{pattern}}",
    "label": lambda code: code[:1].upper() + code[1:].replace("_", " "),
}

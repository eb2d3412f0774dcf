"""The queries of filter forms. An unknown filter is an error, and a blank one is left out."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from fastapi import Response
from pydantic import model_validator

from tonrail.console.access import Session
from tonrail.payouts.keys import normalize_batch_name
from tonrail.web.query import QueryModel
from tonrail.web.refusals import get_status_code
from workflows.errors import Refusal
from workflows.period import Period

PAGE_SIZE = 50


class FormQuery(QueryModel):
    @model_validator(mode="before")
    @classmethod
    def _remove_blank_fields(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in values.items()
            if str(value).strip() or name not in cls.model_fields
        }

    def get_filters(self) -> dict[str, str]:
        """Return the values that a link to another page of the same list must carry."""
        return self.model_dump(mode="json", exclude={"cursor"}, exclude_none=True)


class ListQuery(FormQuery):
    first_day: date | None = None
    last_day: date | None = None

    def to_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of the service that lists the matches."""
        arguments: dict[str, str | datetime | None] = dict(self)
        del arguments["first_day"], arguments["last_day"]
        if batch := arguments.get("batch"):
            arguments["batch"] = normalize_batch_name(str(batch))
        period = Period.from_days(self.first_day, self.last_day)
        return {**arguments, "created_from": period.start, "created_to": period.end}


class CursorQuery(FormQuery):
    cursor: str | None = None


def render_filtered_page(
    session: Session, template: str, query: FormQuery, load: Callable[[], object], **values: object
) -> Response:
    """Render `template` with the `result` of `load`. After a refusal, the form keeps its input."""
    values["filters"] = query.get_filters()
    try:
        result = load()
    except Refusal as refusal:
        status = get_status_code(refusal)
        return session.render_page(template, status, result=None, problem=str(refusal), **values)
    return session.render_page(template, result=result, **values)

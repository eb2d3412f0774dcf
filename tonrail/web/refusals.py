"""Refusals that only HTTP has, and the status code of every refusal."""

from workflows.errors import Forbidden, InvalidRequest, NotFound, Refusal, WrongState


class Unauthorized(Refusal):
    code = "unauthorized"


class TooLarge(Refusal):
    code = "too_large"


_STATUS_CODES = {
    InvalidRequest: 400,
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    WrongState: 409,
    TooLarge: 413,
    Refusal: 422,
}


def get_status_code(refusal: Refusal) -> int:
    return next(code for type_, code in _STATUS_CODES.items() if isinstance(refusal, type_))

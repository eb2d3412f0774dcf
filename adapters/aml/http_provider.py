"""The base of the built-in providers: an HTTP call with strict JSON parsing and redaction."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar
from urllib.parse import quote, quote_plus

from pydantic import BaseModel, ConfigDict, SecretStr, ValidationError

from adapters.aml.provider import Provider, ProviderOptions, ProviderUnavailable
from adapters.http import Http, HttpFailure

MAX_RAW_LENGTH = 100_000
_UNBILLED_STATUSES = (400, 401, 402, 403, 404, 405, 422, 429)


class ResponseModel(BaseModel):
    """Part of a response. Strict, so that `true` and `"0"` are not numbers."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)


@dataclass(frozen=True, slots=True)
class ProviderResponse:
    provider: str
    paid: bool
    status: int
    retry_after: float | None
    text: str
    """The whole body, with secrets removed."""

    @property
    def raw(self) -> str:
        return self.text[:MAX_RAW_LENGTH]

    def parse[ModelT: ResponseModel](self, model: type[ModelT], *, status: int = 200) -> ModelT:
        """Parse the body as `model` if it has HTTP `status`, or raise ProviderUnavailable."""
        if self.status != status:
            raise self.build_unavailable_error(
                f"answered HTTP {self.status}", refused=self.status in _UNBILLED_STATUSES
            )
        try:
            return model.model_validate(
                json.loads(self.text, object_pairs_hook=_reject_duplicate_keys)
            )
        except ValidationError as error:
            detail = error.errors()[0]
            key_path = ".".join(map(str, detail["loc"]))[:80]
            cause = f"sent an invalid response: {key_path!r}: {detail['msg']}"
        except ValueError, RecursionError:
            cause = "sent a reply that is not well-formed JSON"
        raise self.build_unavailable_error(cause)

    def try_parse[ModelT: ResponseModel](
        self, model: type[ModelT], *, status: int = 200
    ) -> ModelT | None:
        try:
            return self.parse(model, status=status)
        except ProviderUnavailable:
            return None

    def build_unavailable_error(
        self, cause: str, *, refused: bool = False, reference_lost: bool = False
    ) -> ProviderUnavailable:
        return ProviderUnavailable(
            f"{self.provider} {cause}",
            maybe_charged=self.paid and not refused,
            retry_after=self.retry_after,
            raw=self.raw,
            reference_lost=reference_lost and not self.paid,
        )


class HttpProvider(Provider):
    default_url: ClassVar[str]

    def __init__(self, options: ProviderOptions) -> None:
        super().__init__(options)
        self._url = (options.url or self.default_url).rstrip("/")
        self._http = Http(timeout_seconds=options.timeout_seconds)

    def get_key(self) -> str:
        return self.require_secret(self.options.key, "TONRAIL_AML_KEY")

    def require_secret(self, secret: SecretStr | None, variable: str) -> str:
        if value := _get_secret_value(secret):
            return value
        raise ProviderUnavailable(f"{self.name} needs {variable}", maybe_charged=False)

    def send_request(
        self, method: str, path: str, *, paid: bool, token: str = "", **request: Any
    ) -> ProviderResponse:
        """Send a request to `path`, and redact the credentials and `token` from its response.

        `paid` is whether the provider bills this request.
        """
        try:
            response = self._http.request(method, self._url + path, **request)
        except HttpFailure as failure:
            raise ProviderUnavailable(
                f"{self.name} at {failure}", maybe_charged=paid and failure.sent
            ) from None
        # Postgres cannot store NUL.
        text = response.body.decode(errors="replace").replace("\0", "\ufffd")
        secrets = (
            _get_secret_value(self.options.key),
            _get_secret_value(self.options.access_id),
            token,
        )
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            for encoded in _list_encodings(secret):
                text = text.replace(encoded, "[secret]")
        return ProviderResponse(self.name, paid, response.status, response.retry_after, text)


def _get_secret_value(secret: SecretStr | None) -> str:
    return secret.get_secret_value().strip() if secret else ""


def _list_encodings(secret: str) -> set[str]:
    in_json = json.dumps(secret)[1:-1]
    return {secret, quote(secret), quote_plus(secret), in_json, in_json.replace("/", "\\/")}


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object from `pairs`. A duplicate key is an error, as it could hide a score."""
    document = dict(pairs)
    if len(document) != len(pairs):
        raise ValueError("duplicate JSON key")
    return document

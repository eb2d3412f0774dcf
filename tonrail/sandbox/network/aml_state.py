"""The AML stub's settings and billed checks, kept in a journal across restarts."""

import json
import time
import uuid
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from workflows.address import Address

Mode = Literal[
    "ok",
    "down",
    "error",
    "slow",
    "garbage",
    "timeout",
    "trickle",
    "401",
    "402",
    "429",
    "html",
    "cut_off",
    "error_inside",
    "pending",
    "score_missing",
    "score_null",
    "score_string",
    "score_nan",
    "score_out_of_range",
]
RiskCategory = Literal["clean", "risky", "unknown"]
RawAddress = Annotated[str, AfterValidator(lambda text: Address.parse(text).raw)]


class AmlStubSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    mode: Mode
    modes: dict[RawAddress, Mode] = {}
    """Overrides `mode` for single addresses."""
    risky: frozenset[RawAddress] = frozenset()
    unknown: frozenset[RawAddress] = frozenset()
    exposed: dict[RawAddress, Annotated[float, Field(ge=0, le=100)]] = {}
    """Addresses with a low score, and the percentage of their indirect exposure to sanctions."""
    limited_flow: bool = False
    """Whether AMLBot reports a risk level instead of a score."""
    delay_seconds: float = Field(default=0, ge=0, le=600)
    pending_polls: int = Field(default=0, ge=0)


@dataclass(slots=True)
class Check:
    id: str
    at: float
    provider: str
    address: str
    pending_answers: int


class AmlStubState:
    def __init__(self, directory: Path) -> None:
        self.settings = AmlStubSettings(mode="ok")
        self.checks: dict[str, Check] = {}
        self.latest_checks: dict[tuple[str, str], Check] = {}
        """By provider and address."""
        self.results: list[dict[str, Any]] = []
        """Each result returned since startup, with the failure mode that was active."""
        directory.mkdir(parents=True, exist_ok=True)
        self._journal = directory / "aml.jsonl"
        self._journal.touch()
        for line in self._journal.read_text().splitlines():
            self._apply_entry(json.loads(line))

    def update_settings(self, controls: AmlStubSettings) -> None:
        omitted_lists = {"risky", "unknown", "exposed"} - controls.model_fields_set
        kept = {name: getattr(self.settings, name) for name in omitted_lists}
        self._record_entry({"controls": controls.model_copy(update=kept).model_dump(mode="json")})

    def get_mode(self, address: str | None) -> Mode:
        return self.settings.modes.get(address or "", self.settings.mode)

    def record_paid_check(self, provider: str, address: str) -> Check:
        check = {"id": uuid.uuid4().hex, "at": time.time(), "provider": provider}
        self._record_entry(
            check | {"address": address, "pending_answers": self.settings.pending_polls}
        )
        return self.latest_checks[provider, address]

    def consume_pending_poll(self, check: Check) -> bool:
        """Count one response about `check`, and return whether it must report a pending status."""
        check.pending_answers -= 1
        return check.pending_answers >= 0 or self.get_mode(check.address) == "pending"

    def record_result(self, address: str) -> RiskCategory:
        """Append a result for `address` to `results`, and return its risk category."""
        self.results.append({"at": time.time(), "address": address, "mode": self.get_mode(address)})
        if address in self.settings.risky:
            return "risky"
        return "unknown" if address in self.settings.unknown else "clean"

    def build_report(self) -> dict[str, Any]:
        checks = self.checks.values()
        return self.settings.model_dump(mode="json") | {
            "paid_calls": Counter(check.address for check in checks),
            "calls": [
                {"at": check.at, "address": check.address, "provider": check.provider}
                for check in checks
            ],
            "results": self.results,
        }

    def _record_entry(self, entry: dict[str, Any]) -> None:
        with self._journal.open("a") as journal:
            journal.write(json.dumps(entry) + "\n")
        self._apply_entry(entry)

    def _apply_entry(self, entry: dict[str, Any]) -> None:
        if "controls" in entry:
            self.settings = AmlStubSettings.model_validate(entry["controls"])
        else:
            check = Check(**entry)
            self.checks[check.id] = self.latest_checks[check.provider, check.address] = check

"""Adopting a configuration: its workflows become the only ones that new operations run (P12)."""

import socket
from collections.abc import Mapping

from adapters.postgres.compliance import audit
from adapters.postgres.database import Database, Transaction
from adapters.postgres.engine import adoption
from workflows.configuration import Configuration
from workflows.engine.adoption import compare_rules, describe_rules
from workflows.engine.definitions import Definition


class AdoptionService:
    def __init__(
        self,
        configuration: Configuration,
        database: Database,
        definitions: Mapping[str, Definition],
    ) -> None:
        self._database, self._definitions = database, definitions
        self._rules = describe_rules(configuration, definitions)

    def adopt_rules(self) -> None:
        """Adopt this process's rules, audit what changed, and start the runs that awaited them.

        Only a starting worker calls this.
        """
        # Before the lock: a submission that has inserted the same plan may be waiting for it.
        adoption.insert_plans(self._database, self._definitions.values())
        with self._database.transaction() as transaction:
            adoption.lock_adoption(transaction)
            if changes := compare_rules(adoption.get_adopted_rules(transaction) or {}, self._rules):
                adoption.save_adopted_rules(transaction, self._rules)
                audit.record_action(
                    transaction,
                    audit.SYSTEM_ACTOR,
                    "adopt_rules",
                    "configuration",
                    host=socket.gethostname(),
                    changes=changes,
                    waivers={
                        kind: definition.waivers
                        for kind, definition in self._definitions.items()
                        if definition.waivers
                    },
                )
            self._record_changed_waivers(transaction)
            adoption.replace_current_plans(transaction, self._definitions.values())
            adoption.start_waiting_runs(transaction)

    def list_differences(self) -> list[str] | None:
        """Return the key paths at which this process's rules differ from the adopted ones.

        Return None if no rules have been adopted.
        """
        adopted = adoption.get_adopted_rules(self._database)
        return None if adopted is None else list(compare_rules(adopted, self._rules))

    def count_waiting_operations(self) -> int:
        return adoption.count_waiting_runs(self._database)

    def _record_changed_waivers(self, transaction: Transaction) -> None:
        for kind, definition in self._definitions.items():
            subject = f"workflows.{kind}"
            recorded = audit.list_records(transaction, 1, subjects=[subject])
            if definition.waivers != (recorded[0].details["waivers"] if recorded else []):
                audit.record_action(
                    transaction, audit.SYSTEM_ACTOR, "waivers", subject, waivers=definition.waivers
                )

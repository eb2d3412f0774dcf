"""Starts the moves that former wallets need. It compares states, so there is no event to miss."""

from adapters.postgres.chain import hot_wallets, wallet, wallet_moves
from adapters.postgres.compliance import audit
from adapters.postgres.database import Database, Transaction
from adapters.postgres.deposits import uncleared
from adapters.postgres.engine import operations
from worker.jobs.chain.lost_funds import post_lost_funds
from worker.jobs.deposits.planner import AddressPlanner
from workflows.access import SYSTEM_ACTOR
from workflows.chain.moves import PlannedMove, plan_moves
from workflows.engine.definitions import Definition
from workflows.identifiers import generate_id
from workflows.operations.new_operation import build_operation
from workflows.operations.requests import ValidationContext


class MoveIntake:
    def __init__(
        self,
        database: Database,
        definition: Definition,
        validation_context: ValidationContext,
        address_planner: AddressPlanner | None,
    ) -> None:
        """`definition` is the `wallet_move` workflow."""
        self._database, self._address_planner = database, address_planner
        self._definition, self._validation_context = definition, validation_context

    def run_once(self) -> None:
        """Start the moves that are needed, and post what cannot be moved as a loss."""
        with self._database.transaction() as transaction:
            self.start_moves(transaction)
            post_lost_funds(transaction)
            uncleared.delete_finished_at_wallets(transaction)

    def start_moves(self, transaction: Transaction) -> None:
        """Start each planned move that is not under way."""
        configuration = self._validation_context.configuration
        busy_routes = wallet_moves.lock_and_list_busy_routes(
            transaction, configuration.chain.poll_seconds
        )
        active = wallet.read_state(transaction)
        for former in hot_wallets.list_wallets(transaction):
            if former.status in ("standby", "active"):
                continue
            planner = self._address_planner
            handover_count = (
                planner.start_handovers(transaction, former, active.wallet) if planner else 0
            )
            state = wallet.read_state(transaction, former.address)
            for move in plan_moves(state, active, handover_count):
                route = (move.source, move.destination, move.currency)
                if route not in busy_routes and move.currency in configuration.currencies:
                    busy_routes.add(route)
                    self._start_move(transaction, move)

    def _start_move(self, transaction: Transaction, move: PlannedMove) -> None:
        context = self._validation_context
        fields = {
            "currency": move.currency,
            "amount": context.configuration.currencies[move.currency].format(move.amount),
            "source": move.source,
            "address": move.destination,
            "purpose": move.purpose,
        }
        request = self._definition.request.parse(fields, context)
        operation = build_operation(self._definition, generate_id("move"), request, context)
        operations.insert_operations(transaction, [operation])
        wallet_moves.insert_move(transaction, operation.id)
        audit.record_action(transaction, SYSTEM_ACTOR, "move", operation.id, **fields)
        transaction.notify_after_commit([operation.plan.first_step])

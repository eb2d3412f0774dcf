"""Registers deposit comments that customers already have, so that a service can migrate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from adapters.postgres.chain import deposit_comments
from adapters.postgres.compliance import audit
from adapters.postgres.database import Database
from workflows.access import Caller
from workflows.deposits.comments import CommentIndex, OwnedComment, parse_owned_comment
from workflows.errors import Refusal

MAX_COMMENTS_PER_IMPORT = 5000


@dataclass(frozen=True, slots=True)
class CommentProblem:
    index: int
    """Of the item in the request, from 0."""
    code: str
    field: str | None
    detail: str


@dataclass(frozen=True, slots=True)
class CommentImportResult:
    new_count: int
    existing_count: int
    problems: list[CommentProblem]
    """If there is any, nothing was stored."""


class CommentImportService:
    def __init__(self, database: Database) -> None:
        self._database = database

    def import_comments(
        self, caller: Caller, items: Sequence[Mapping[str, object]], *, dry_run: bool = False
    ) -> CommentImportResult:
        """Store the `account`, `customer` and `comment` of all `items`, or of none of them."""
        new_count, refusals = self._store_comments(caller, items, dry_run)
        problems = [
            CommentProblem(index, refusal.code, refusal.field, refusal.cause)
            for index, refusal in sorted(refusals.items())
        ]
        return CommentImportResult(new_count, len(items) - new_count - len(problems), problems)

    def import_comment(self, caller: Caller, item: Mapping[str, object]) -> None:
        """Store one comment, or raise its `Refusal`."""
        if refusals := self._store_comments(caller, [item], dry_run=False)[1]:
            raise refusals[0]

    def _store_comments(
        self, caller: Caller, items: Sequence[Mapping[str, object]], dry_run: bool
    ) -> tuple[int, dict[int, Refusal]]:
        """Return the number of new comments among `items`, and the refusals by index."""
        caller.require_role("producer")
        comments: dict[int, OwnedComment] = {}
        refusals: dict[int, Refusal] = {}
        for index, item in enumerate(items):
            try:
                comment = parse_owned_comment(item)
                caller.require_account(comment.account)
                comments[index] = comment
            except Refusal as refusal:
                refusals[index] = refusal
        # An insert fails if another request stored an overlapping row, which the next pass finds.
        while True:
            stored = deposit_comments.find_overlapping_comments(self._database, comments.values())
            known, new_comments = CommentIndex(stored), []
            for index, comment in comments.items():
                try:
                    if known.add_comment(comment):
                        new_comments.append(comment)
                except Refusal as refusal:
                    refusals[index] = refusal
            if (
                dry_run
                or refusals
                or not new_comments
                or self._insert_comments(caller, new_comments)
            ):
                return len(new_comments), refusals

    def _insert_comments(self, caller: Caller, comments: Sequence[OwnedComment]) -> bool:
        with self._database.transaction() as transaction:
            if not deposit_comments.insert_imported_comments(transaction, comments):
                return False
            subjects = (
                (comment.customer, {"account": comment.account, "comment": comment.text})
                for comment in comments
            )
            audit.record_actions(transaction, caller.name, "import_comment", subjects)
        return True

"""Pre-aggregated counts of finished operations."""

from datetime import UTC, datetime, timedelta

from adapters.postgres.reporting import throughput


def insert_event(database, status, age=timedelta()):
    database.execute(
        "INSERT INTO events (operation_id, status, at) VALUES ('op', %(status)s, now() - %(age)s)",
        status=status,
        age=age,
    )


def aggregate_without_delay(database):
    database.execute("UPDATE throughput_cursor SET seen_at = '-infinity'")
    throughput.aggregate_events(database)


def test_each_final_event_is_counted_once_even_if_it_commits_late_or_is_old(database):
    with database.transaction() as slow:
        insert_event(slow, "failed")
        for status in ("completed", "held", "pending"):
            insert_event(database, status)
        insert_event(database, "completed", timedelta(days=9))
        throughput.aggregate_events(database)
        throughput.aggregate_events(database)
    database.execute("INSERT INTO throughput VALUES (now() - interval '10 days', 'completed', 5)")

    for _ in range(3):
        assert throughput.get_totals(database) == {"completed": 7, "failed": 1}
        recent = throughput.get_counts_since(
            database, datetime.now(UTC) - timedelta(1.5), timedelta(1)
        )
        assert recent == {(1, "completed"): 1, (1, "failed"): 1}
        aggregate_without_delay(database)
    assert database.fetch_value("SELECT count FROM throughput WHERE NOT isfinite(minute)") == 6
    assert database.fetch_value("SELECT counted FROM throughput_cursor") == 5

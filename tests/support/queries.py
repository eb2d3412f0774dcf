"""SQL that more than one test needs."""


def set_expired_lease_count(driver, operations, count):
    """Record that `count` leases in a row expired on each run, as after worker crashes."""
    driver.database.execute(
        "UPDATE runs SET expired_lease_count = %(count)s WHERE id = ANY (%(ids)s)",
        count=count,
        ids=[operation.id for operation in operations],
    )

from adapters.redis.locks import Locks


def test_acquire_renews_its_own_locks_and_returns_those_of_others(client):
    assert Locks(client, 60).acquire(["first"], "owner") == set()
    assert Locks(client, 600).acquire(["first", "second"], "other") == {"first"}
    assert client.ttl("tonrail:lock:first") <= 60

    assert Locks(client, 600).acquire(["first", "second"], "owner") == {"second"}
    assert client.ttl("tonrail:lock:first") > 60


def test_release_leaves_the_locks_of_others(client):
    locks = Locks(client, 60)
    locks.acquire(["first"], "owner")
    locks.acquire(["second"], "other")

    locks.release(["first", "second"], "owner")

    assert client.keys() == [b"tonrail:lock:second"]


def test_try_lock_excludes_others_until_the_block_ends(client):
    locks = Locks(client, 60)
    with locks.try_lock("job") as renew_first, locks.try_lock("job") as renew_second:
        assert renew_first is not None
        assert renew_second is None
    assert client.keys() == []


def test_renewing_an_expired_lock_exits_the_block(client):
    reached = []
    with Locks(client, 60).try_lock("job") as renew_lock:
        client.flushall()
        reached.append("before")
        renew_lock()
        reached.append("after")
    assert reached == ["before"]

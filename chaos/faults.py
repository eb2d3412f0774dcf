"""Faults injected from outside the product, by signals, a proxy or the sandbox's control API."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from signal import SIGCONT, SIGSTOP
from typing import Any, get_args

import psutil
import redis

from chaos.amounts import format_amount, parse_amount
from chaos.chaos_run import ChaosRun
from chaos.environment import ChaosEnvironment, SupervisedProcess
from chaos.failovers import fail_over_postgres, fail_over_redis, refuse_postgres_writes
from chaos.fault_proxy import TRIGGER_POINTS
from chaos.faulty_signer import MODE_FILE_NAME
from chaos.floods import flood_deposits, flood_quotes
from chaos.rotation import declare_wallet_stolen, rotate_wallet
from chaos.schedule import Fault, FaultSchedule, NoFaultTargetError
from chaos.stolen_key import use_stolen_key
from tonrail.sandbox.errors import SandboxError
from tonrail.sandbox.network.aml_state import Mode

_SHORT_SECONDS = (1, 3)
# Longer than the lease and the lock (8 s), and than a signed message's lifetime (10 s).
_LONG_SECONDS = (11, 13)


def build_fault_schedules(chaos_run: ChaosRun, load_seconds: float) -> list[FaultSchedule]:
    environment = chaos_run.environment

    def build_fault(name: str, inject: Any, *arguments: object, seconds: Any = (0, 0)) -> Fault:
        return Fault(name, partial(inject, *arguments), seconds)

    def build_required_fault(
        name: str, inject: Any, *arguments: object, seconds: Any = _SHORT_SECONDS
    ) -> Fault:
        return Fault(name, partial(inject, *arguments), seconds, is_required=True)

    def build_chain_fault(name: str, mode: str, seconds: Any = _SHORT_SECONDS) -> Fault:
        return build_fault(name, _override_mode, environment, "chain", mode, seconds=seconds)

    first_worker, second_worker, prefork_worker = environment.workers
    return [
        *(
            FaultSchedule(
                worker.name,
                [
                    build_fault(
                        "worker killed", _kill_process, environment, worker, seconds=(0, 2)
                    ),
                    build_fault(
                        "worker suspended",
                        _suspend_worker,
                        environment,
                        worker,
                        seconds=_LONG_SECONDS,
                    ),
                    build_fault("worker clock skewed", _skew_clock, worker),
                ],
                (4, 16),
            )
            for worker in (first_worker, second_worker)
        ),
        FaultSchedule(
            prefork_worker.name,
            [build_fault("pool child killed", _kill_pool_child, environment, prefork_worker)],
            (6, 20),
        ),
        FaultSchedule(
            "deployment",
            [build_fault("rolling restart", _restart_all_processes, environment)],
            (25, 55),
        ),
        FaultSchedule(
            "api",
            [
                build_fault(
                    "API killed", _kill_process, environment, environment.api, seconds=(0, 1)
                )
            ],
            (10, 35),
        ),
        FaultSchedule(
            "redis",
            [
                build_required_fault("Redis failed over", fail_over_redis, environment),
                build_fault("Redis flushed", _flush_redis, environment),
                build_fault("Redis restarted", _crash_redis, environment, seconds=(0, 2)),
                build_fault("Redis suspended", _suspend_redis, environment, seconds=(2, 7)),
                build_fault("task messages lost", _tamper_with_queues, environment, 0),
                build_fault("task messages duplicated", _tamper_with_queues, environment, 4),
            ],
            (3, 10),
        ),
        FaultSchedule(
            "postgres",
            [
                build_fault("Postgres crashed", _crash_postgres, environment, seconds=(0, 2)),
                build_required_fault("Postgres failed over", fail_over_postgres, environment),
                build_fault(
                    "Postgres read-only",
                    refuse_postgres_writes,
                    environment,
                    seconds=_SHORT_SECONDS,
                ),
                *[build_fault("connection cut before COMMIT", _cut_commit, environment, "request")]
                * 3,
                *[build_fault("connection cut after COMMIT", _cut_commit, environment, "reply")]
                * 5,
            ],
            (1, 6),
        ),
        FaultSchedule(
            "chain",
            [
                build_required_fault(
                    "batches deferred",
                    _override_mode,
                    environment,
                    "chain",
                    "deferred",
                    seconds=(2, 13),
                ),
                build_required_fault(
                    "traces split",
                    _override_mode,
                    environment,
                    "chain",
                    "split_early",
                    seconds=(4, 8),
                ),
                build_chain_fault("chain API down", "down"),
                build_chain_fault("chain API returns 429", "throttled"),
                build_chain_fault("broadcast response lost", "lose_reply"),
                build_chain_fault("messages dropped", "drop", (2, 13)),
                build_chain_fault("messages delayed", "late", (2, 13)),
                build_chain_fault("indexer lags", "lag", (2, 13)),
                build_chain_fault("indexer has a gap", "gap"),
            ],
            (2, 7),
        ),
        FaultSchedule(
            "provider",
            [
                build_fault(
                    f"AML {mode}", _override_mode, environment, "aml", mode, seconds=(0.5, 2)
                )
                for mode in get_args(Mode)
                if mode != "ok"
            ],
            (1, 4),
        ),
        FaultSchedule(
            "floods",
            [
                build_required_fault("quote flood", flood_quotes, chaos_run, seconds=(2, 4)),
                build_required_fault("deposit flood", flood_deposits, chaos_run, seconds=(0, 0)),
            ],
            (10, 22),
        ),
        FaultSchedule(
            "stolen key",
            [
                build_required_fault(
                    "producer key stolen", use_stolen_key, chaos_run, seconds=(0, 0)
                )
            ],
            (5, 25),
            max_cycle_count=1,
        ),
        FaultSchedule(
            "rotation",
            [build_required_fault("wallet rotated", rotate_wallet, chaos_run, seconds=(0, 0))],
            (6, 30),
        ),
        FaultSchedule(
            "stolen wallet",
            [
                build_required_fault(
                    "wallet declared stolen", declare_wallet_stolen, chaos_run, seconds=(0, 0)
                )
            ],
            # Late, because an operator must assign every later deposit to its addresses.
            (0.7 * load_seconds, load_seconds),
            max_cycle_count=1,
        ),
        FaultSchedule(
            "signer",
            [
                build_required_fault(name, _fail_signer, environment, mode, seconds=(2, 4))
                for name, mode in [
                    ("signer down", "down"),
                    ("signer returns invalid signatures", "invalid"),
                    ("signer slow", "slow"),
                ]
            ],
            (0.1 * load_seconds, 0.2 * load_seconds),
        ),
        FaultSchedule(
            "market",
            [build_fault("price moved", _move_price, environment, seconds=_SHORT_SECONDS)],
            (4, 14),
        ),
        FaultSchedule(
            "wallet",
            [build_fault("wallet drained", _drain_wallet, environment, seconds=_SHORT_SECONDS)],
            (15, 45),
        ),
        FaultSchedule(
            "receiver",
            [
                build_fault(
                    "webhook receiver down",
                    _stop_webhook_receiver,
                    environment,
                    seconds=_SHORT_SECONDS,
                )
            ],
            (10, 35),
        ),
    ]


def _run_at_critical_point(
    environment: ChaosEnvironment,
    target: SupervisedProcess,
    action: Callable[[], None],
    rng: random.Random,
) -> None:
    """Run `action` while `target` is in a step or a commit, or anyway after a timeout."""
    if target is not environment.api and rng.random() < 0.5:
        environment.probe_log.wait_for_start([target.process.pid])
        action()
    elif not target.proxy.arm_fault(rng.choice(TRIGGER_POINTS), action):
        action()


@contextmanager
def _kill_process(
    environment: ChaosEnvironment, target: SupervisedProcess, rng: random.Random
) -> Iterator[None]:
    with target.lock_running():
        _run_at_critical_point(environment, target, target.process.kill, rng)
        yield
        target.start()


@contextmanager
def _suspend_worker(
    environment: ChaosEnvironment, worker: SupervisedProcess, rng: random.Random
) -> Iterator[None]:
    with worker.lock_running():
        _run_at_critical_point(
            environment, worker, partial(worker.process.send_signal, SIGSTOP), rng
        )
        yield
        worker.process.send_signal(SIGCONT)


@contextmanager
def _kill_pool_child(
    environment: ChaosEnvironment, worker: SupervisedProcess, rng: random.Random
) -> Iterator[None]:
    with worker.lock_running():
        children = {child.pid: child for child in psutil.Process(worker.process.pid).children()}
        if not children:
            raise NoFaultTargetError
        with suppress(psutil.NoSuchProcess):
            children[
                environment.probe_log.wait_for_start(children) or rng.choice(list(children))
            ].kill()
        yield


@contextmanager
def _skew_clock(worker: SupervisedProcess, rng: random.Random) -> Iterator[None]:
    """Restart `worker` with a clock offset, which lasts until its next restart."""
    with worker.lock_running():
        worker.process.stop()
        worker.start(clock_seconds=rng.choice([-20, -3, 3, 20]) * 60)
        yield


@contextmanager
def _restart_all_processes(environment: ChaosEnvironment, _: random.Random) -> Iterator[None]:
    environment.switch_workflows()
    for target in environment.processes:
        with target.lock_running():
            target.process.stop()
            target.start()
    yield


@contextmanager
def _crash_postgres(environment: ChaosEnvironment, _: random.Random) -> Iterator[None]:
    environment.postgres.crash()
    yield
    environment.postgres.start()


@contextmanager
def _crash_redis(environment: ChaosEnvironment, _: random.Random) -> Iterator[None]:
    with environment.watermark_lock:
        environment.sandbox.redis.crash()
        yield
        environment.sandbox.redis.start()


@contextmanager
def _cut_commit(
    environment: ChaosEnvironment, direction: str, rng: random.Random
) -> Iterator[None]:
    point = "commit" if direction == "request" else "committed"
    if not rng.choice(environment.proxies).arm_fault(point, lambda: "cut"):
        raise NoFaultTargetError
    yield


@contextmanager
def _flush_redis(environment: ChaosEnvironment, _: random.Random) -> Iterator[None]:
    with environment.watermark_lock, redis.Redis.from_url(environment.sandbox.redis.url) as server:
        server.flushall()
    yield


@contextmanager
def _suspend_redis(environment: ChaosEnvironment, _: random.Random) -> Iterator[None]:
    with environment.watermark_lock:  # A failover reads the watermark.
        environment.sandbox.redis.process.send_signal(SIGSTOP)
        yield
        environment.sandbox.redis.process.send_signal(SIGCONT)


@contextmanager
def _tamper_with_queues(
    environment: ChaosEnvironment, copy_count: int, _: random.Random
) -> Iterator[None]:
    """Consume task messages for two seconds, then enqueue each `copy_count` times."""
    messages, deadline = [], time.monotonic() + 2
    with redis.Redis.from_url(environment.sandbox.redis.url) as server:
        prefix = b"tonrail:_kombu.binding."
        queues = [b"tonrail:" + name.removeprefix(prefix) for name in server.keys(prefix + b"*")]
        while queues and time.monotonic() < deadline:
            if message := server.brpop(queues, timeout=0.2):
                messages.append(message)
        for queue, body in messages * copy_count:
            server.lpush(queue, body)
    if not messages:
        raise NoFaultTargetError
    yield


@contextmanager
def _override_mode(
    environment: ChaosEnvironment, control: str, mode: str, _: random.Random
) -> Iterator[None]:
    environment.sandbox.control.put(control, mode=mode)
    yield
    environment.sandbox.control.put(control, mode="ok")


@contextmanager
def _fail_signer(environment: ChaosEnvironment, mode: str, _: random.Random) -> Iterator[None]:
    mode_file = environment.sandbox.directory / MODE_FILE_NAME
    mode_file.write_text(mode)
    yield
    mode_file.unlink()


@contextmanager
def _move_price(environment: ChaosEnvironment, rng: random.Random) -> Iterator[None]:
    """Move the pool's price by about 2% with an external trade, then reverse the trade."""
    trades = [("TON", "USDT", "10000"), ("USDT", "TON", "30000")]
    execute_trade, reverse_trade = (
        partial(environment.sandbox.control.post, "pool", sell=sell, buy=buy, amount=amount)
        for sell, buy, amount in rng.sample(trades, 2)
    )
    execute_trade()
    yield
    reverse_trade()


@contextmanager
def _drain_wallet(environment: ChaosEnvironment, rng: random.Random) -> Iterator[None]:
    control, wallet = environment.sandbox.control, environment.sandbox.wallet
    balance = parse_amount("TON", control.get(f"balances/{wallet}")["TON"])
    drained_amount = format_amount("TON", balance - parse_amount("TON", rng.choice(["1", "10"])))
    try:
        control.post("drain", address=wallet, amount=drained_amount)
    except SandboxError:
        raise NoFaultTargetError from None  # A withdrawal reduced the balance since it was read.
    yield
    control.post("drain", address=wallet, amount=f"-{drained_amount}")


@contextmanager
def _stop_webhook_receiver(environment: ChaosEnvironment, _: random.Random) -> Iterator[None]:
    environment.receiver.accepting = False
    yield
    environment.receiver.accepting = True

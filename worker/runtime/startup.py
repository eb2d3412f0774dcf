"""What a worker does before it takes its first task."""

import gc

from celery import Celery, signals

from adapters import logs
from adapters.postgres.events import webhooks
from worker.container import Container
from worker.jobs import webhook_delivery
from worker.jobs.scheduler import Scheduler
from worker.runtime import consumer, health_reporter, server_monitor, startup_checks
from worker.runtime.components import ProcessLocal, start_components
from worker.runtime.local_tasks import ConsumerTasks
from worker.runtime.shutdown import register_shutdown
from worker.runtime.tasks import register_tasks

log = logs.get_logger(__name__)


def start_worker(app: Celery) -> None:
    """Run the start-up checks, register the tasks on `app`, and attach the scheduler."""
    queues = app.amqp.queues.consume_from
    containers = ProcessLocal(lambda: Container(signs="signing" in queues))
    container = containers.get()
    consumer.reconnect_on_read_only_errors()
    startup_checks.wait_for_servers(container)
    startup_checks.warn_of_misrouted_submissions(container)
    startup_checks.check_live_runs(container)
    if webhook_delivery.QUEUE in queues:
        startup_checks.check_webhook_secrets(container)
    # Before the first task, so that a new endpoint misses none of this worker's events.
    for endpoint in container.configuration.webhooks:
        webhooks.register_endpoint(container.database, endpoint.name)
    if "signing" in queues:
        startup_checks.register_wallets(container)
    if container.step_dependencies.provider is None:
        log.warning("no AML provider is configured, so every screening will be blocked")

    local_tasks = ConsumerTasks()
    signals.worker_ready.connect(local_tasks.attach_consumer, weak=False)
    components = ProcessLocal(lambda: start_components(containers.get(), local_tasks))
    register_tasks(app, components)
    health_reporter.register_heartbeat(container.database, queues)
    # After every check, so that a worker that cannot start changes no rule.
    container.adoption.adopt_rules()
    register_shutdown(lambda: components.get().dispatcher)
    gc.freeze()  # Start-up objects live as long as the process, so the collector can skip them.
    scheduler = Scheduler(
        container.database, container.notifier, container.handlers, components.get().jobs.values()
    )
    signals.worker_ready.connect(lambda **_: scheduler.start(), weak=False)
    signals.worker_ready.connect(lambda **_: server_monitor.start_monitor(container), weak=False)
    signals.worker_shutting_down.connect(lambda **_: scheduler.stop(), weak=False)

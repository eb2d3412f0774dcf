from celery import Celery

from adapters.redis.task_publisher import MAX_QUEUE_LENGTH, TaskPublisher
from adapters.settings import Settings
from worker.runtime.celery_config import build_celery_settings


def test_a_task_is_published_once_until_its_debounce_key_is_cleared(client):
    publisher = TaskPublisher(client)

    publisher.publish_debounced(60, "fee.calculate", "steps")
    publisher.publish_debounced(60, "fee.calculate", "steps")
    assert client.llen("tonrail:steps") == 1

    publisher.clear_debounce_key("fee.calculate")
    publisher.publish_debounced(60, "fee.calculate", "steps")
    assert client.llen("tonrail:steps") == 2


def test_a_queue_without_a_consumer_stops_growing(client):
    publisher = TaskPublisher(client)

    for index in range(MAX_QUEUE_LENGTH + 10):
        publisher.publish_debounced(60, f"step.{index}", "signing")

    assert client.llen("tonrail:signing") == MAX_QUEUE_LENGTH


def test_the_message_read_through_kombu_matches_celerys_task_protocol(client, redis_url):
    TaskPublisher(client).publish_debounced(60, "fee.calculate", "steps")

    with Celery(set_as_current=False) as app:
        app.conf.update(build_celery_settings(Settings({"TONRAIL_REDIS_URL": redis_url})))
        with app.connection_for_read() as connection:
            message = connection.default_channel.basic_get("steps", no_ack=True)
        expected = app.amqp.as_task_v2(message.headers["id"], "fee.calculate", ignore_result=True)

    assert message.headers.items() <= expected.headers.items()
    # Celery's other headers are unset, or only informational.
    omitted = {name for name in expected.headers.keys() - message.headers if expected.headers[name]}
    assert omitted <= {"argsrepr", "kwargsrepr", "origin", "root_id", "timelimit"}
    assert message.properties["correlation_id"] == expected.properties["correlation_id"]
    assert message.delivery_info["routing_key"] == "steps"
    arguments, keywords, canvas = expected.body
    canvas = {name: value for name, value in canvas.items() if value is not None}
    assert message.decode() == [list(arguments), keywords, canvas]

"""Does to a pipeline's change topic what retention would."""

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from harness import PATIENCE_SECONDS, Database


def expire(bank, offset):
    """Removes the messages of partition 0 before `offset`; from a local queue, the runs of them that end by then."""
    queue, topic = bank.backend.queue, f"{bank.backend.name}.cdc"
    if queue.startswith("local:"):
        runs = Database(queue.replace("local:", "sqlite:"))
        runs.query(f"DELETE FROM runs WHERE topic = '{topic}' AND end_offset <= {offset}")
        return
    admin = AdminClient({"bootstrap.servers": queue.removeprefix("kafka://")})
    for request in admin.delete_records([TopicPartition(topic, 0, offset)]).values():
        request.result(PATIENCE_SECONDS)

"""Reads topics of events with Confluent's Python client."""

import uuid
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from harness import PATIENCE_SECONDS


def read_messages(kafka, topic):
    """The topic's committed messages, each partition's in order."""
    settings = {"group.id": uuid.uuid4().hex, "enable.partition.eof": True, "enable.auto.commit": False}
    settings.update({"bootstrap.servers": kafka.removeprefix("kafka://"), "fetch.wait.max.ms": 20})
    with closing(Consumer(settings)) as consumer:
        unread = set(consumer.list_topics(topic, PATIENCE_SECONDS).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
        messages = []
        while unread:
            message = consumer.poll(PATIENCE_SECONDS)
            assert message is not None, f"gave up reading {topic}"
            if message.error() is None:
                messages.append(message)
            else:
                assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                unread.discard(message.partition())
        return messages


def read_avro(kafka, registry, topic, value_schema=None):
    """(key, value) for each message, by AvroDeserializer. With `value_schema`, as a reader that knows only that one."""
    with SchemaRegistryClient({"url": registry}) as client:
        settings = {"subject.name.strategy.type": "TOPIC"}
        keys, values = AvroDeserializer(client, conf=settings), AvroDeserializer(client, value_schema, conf=settings)
        return [
            (
                keys(message.key(), SerializationContext(topic, MessageField.KEY)),
                values(message.value(), SerializationContext(topic, MessageField.VALUE)),
            )
            for message in read_messages(kafka, topic)
        ]

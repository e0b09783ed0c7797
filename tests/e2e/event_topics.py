"""The kafka:// target as the tests see it: its events in plain JSON, and the rows that folding them gives."""

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

from event_readers import read_messages
from harness import PATIENCE_SECONDS, Database, comparable, parse_json, wait_until


def position(event):
    return event["source"]["offset"], event["source"]["ordinal"]


class EventTopics(Database):
    def __init__(self, url, name):
        super().__init__(url)
        self.name = name
        self.admin = AdminClient({"bootstrap.servers": url.removeprefix("kafka://")})

    def topic(self, mapping):
        return f"{self.name}.events.{mapping}"

    def partitions(self, topic):
        return len(self.admin.list_topics(topic, PATIENCE_SECONDS).topics[topic].partitions)

    def end(self, topic, number=0):
        """Of one partition, with what is not committed."""
        partition = TopicPartition(topic, number)
        return self.admin.list_offsets({partition: OffsetSpec.latest()})[partition].result().offset

    def has_topic(self, topic):
        return topic in self.names()

    def names(self):
        return self.admin.list_topics(timeout=PATIENCE_SECONDS).topics

    def create(self, topic, partitions=1, **settings):
        config = {name.replace("_", "."): str(value) for name, value in settings.items()}
        self.admin.create_topics([NewTopic(topic, partitions, 1, config=config)])[topic].result()
        wait_until(lambda: self.has_topic(topic), "the topic")

    def delete(self, *topics):
        for deletion in self.admin.delete_topics(list(topics)).values():
            deletion.result()
        wait_until(lambda: not set(topics) & set(self.names()), "the topics to go")

    def grow(self, topic, partitions):
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        wait_until(lambda: self.partitions(topic) == partitions, "the new partitions")

    def configure(self, topic, name, value):
        entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()
        wait_until(lambda: self.admin.describe_configs([resource])[resource].result()[name].value == str(value))

    def produce(self, suffix, *values, key=None):
        """To partition 0 of the topic NAME.SUFFIX."""
        producer = Producer({"bootstrap.servers": self.url.removeprefix("kafka://")})
        for value in values:
            producer.produce(f"{self.name}.{suffix}", value=value, key=key, partition=0)
        assert producer.flush(PATIENCE_SECONDS) == 0

    def close(self):
        if ours := [name for name in self.names() if name.startswith(self.name)]:
            self.delete(*ours)

    def messages(self, mapping):
        return read_messages(self.url, self.topic(mapping)) if self.has_topic(self.topic(mapping)) else []

    def events(self, mapping):
        """Each with its `key`, in order of position. Checks what is promised of every topic."""
        events, homes, reached, deleted = [], {}, {}, {}
        for message in self.messages(mapping):
            where, key = message.partition(), parse_json(message.key())
            assert homes.setdefault(comparable(key), where) == where, f"{key} is in two partitions"
            if message.value() is None:
                assert deleted.pop((where, comparable(key)), False), f"a tombstone for {key} follows no delete"
                continue
            event = {**parse_json(message.value()), "key": key}
            stream = (where, event["source"]["partition"])
            assert position(event) > reached.get(stream, (-1, 0)), f"a position does not rise: {event}"
            reached[stream] = position(event)
            if event["op"] == "d":
                deleted[where, comparable(key)] = True
            events.append(event)
        assert not deleted, "a delete has no tombstone"
        return sorted(events, key=position)

    def ops(self, mapping="accounts"):
        """As "c1 u1 d1/2": each event's op and key."""
        return " ".join(event["op"] + "/".join(map(str, event["key"].values())) for event in self.events(mapping))

    def rows(self, table):
        rows = {comparable(event["key"]): event["after"] for event in self.events(table)}
        return [row for row in rows.values() if row is not None]

    def count(self, table):
        return len(self.rows(table))

    def assert_each_once(self, mapping):
        """Where the log has a row's whole life: each event finds the row as the one before left it."""
        rows = {}
        for event in self.events(mapping):
            row = rows.pop(comparable(event["key"]), None)
            assert (row is None) == (event["op"] == "c"), event
            if event["op"] == "u" and event["before"] is not None:
                assert event["before"] == row
            if event["after"] is not None:
                rows[comparable(event["key"])] = event["after"]

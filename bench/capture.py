"""CICS and IMS logs into Kafka, beside Kafka's own producer benchmark sending as many messages of the same size"""

import itertools
import random
import re
import struct
from functools import partial
from pathlib import Path

from harness import IRONWAKE, SERVICES, Bench, Servers, require, servers, timed
from workload import CHANGES, ROWS, write_workload

PEER = "kafka-producer-perf-test"
SAMPLE_MESSAGES = 50_000
# The guarantees are ours. The batches are librdkafka's default size, which Java's default is not.
PEER_SETTINGS = ["acks=all", "enable.idempotence=true", "linger.ms=5", "batch.size=1000000"]
# The peer reads its payloads as lines of text. This keeps each byte one character, and equal bytes equal.
AS_TEXT = bytes(byte % 95 + 32 for byte in range(256))


def count(broker: str, topic: str) -> int:
    return int(timed("kcat", "-b", broker, "-Q", "-t", f"{topic}:0:-1").stdout.split()[-1])


def plain_producer(broker: str, topic: str, messages: int, payloads: Path, *extra_settings: str) -> float:
    """The seconds for so many messages at the tool's own steady-state rate, which leaves out Java's warm-up."""
    counts = f"--num-records {2 * messages} --warmup-records {messages}"
    options = f"--topic {topic} {counts} --throughput -1 --payload-file".split()
    settings = ["--command-property", f"bootstrap.servers={broker}", *PEER_SETTINGS, *extra_settings]
    report = timed(SERVICES, "kafka-tool", "ProducerPerformance", *options, payloads, *settings).stdout
    require(count(broker, topic) == 2 * messages, "the peer lost messages")
    return messages / float(re.findall(r"steady state records sent, ([\d.]+) records/sec", report)[-1])


class Contest:
    def __init__(self, running: Servers, pipeline: Path) -> None:
        self.running = running
        self.broker = running.queue.removeprefix("kafka://")
        self.pipeline = pipeline
        self.names = (f"{pipeline.parent.name}{number}" for number in itertools.count())
        self.payloads = pipeline.with_name("payloads.txt")

        # An untimed first run of each warms the broker. Capture's also gives the peer its messages.
        name = next(self.names)
        self.capture_as(name)
        self.messages = count(self.broker, f"{name}.cdc")
        self.mean_size = self.sample(f"{name}.cdc")
        self.produce()

    def sample(self, topic: str) -> float:
        """Writes messages from all over the topic as the peer's payloads, and returns their mean size."""
        dump = self.payloads.with_suffix(".bin")
        timed("kcat", "-b", self.broker, "-C", "-e", "-q", "-t", topic, "-f", "%R%s", output=dump)
        share, choose = SAMPLE_MESSAGES / self.messages, random.Random(1)
        lines = []
        with dump.open("rb") as messages:
            while header := messages.read(4):
                message = messages.read(struct.unpack(">i", header)[0])
                if choose.random() < share:
                    lines.append(message.translate(AS_TEXT))
        dump.unlink()
        self.payloads.write_bytes(b"\n".join(lines))
        return sum(map(len, lines)) / len(lines)

    def capture_as(self, name: str) -> float:
        return timed(
            IRONWAKE, "capture", self.pipeline, "--once", env={"NAME": name, "QUEUE": self.running.queue}
        ).seconds

    def capture(self, changes: int) -> float:
        name = next(self.names)
        seconds = self.capture_as(name)
        require(
            count(self.broker, f"{name}.cdc") > changes, "capture published fewer messages than the log has changes"
        )
        return seconds

    def produce(self) -> float:
        return plain_producer(self.broker, next(self.names), self.messages, self.payloads, "compression.type=lz4")


def run(bench: Bench) -> None:
    changes = bench.size(ROWS) + bench.size(CHANGES)
    with servers("kafka") as running:
        for source_type in ("cics", "ims"):
            contest = Contest(running, write_workload(bench, source_type))
            ours = f"ironwake capture, {source_type.upper()}"
            print(
                f"  {changes:,} changes make {contest.messages:,} messages of {contest.mean_size:.0f} bytes on average"
            )
            rates = bench.compare(
                contest.messages, "messages", {ours: partial(contest.capture, changes), PEER: contest.produce}
            )
            bench.ratio(rates, ours, PEER)

"""One Kafka topic into another, beside kcat -C | kcat -P"""

import hashlib
import itertools
import random
import shlex
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path

from capture import AS_TEXT, PEER, SAMPLE_MESSAGES, plain_producer
from harness import IRONWAKE, Bench, require, servers, timed
from workload import write_workload

# copyq's guarantees.
SAFE_READING = ["check.crcs=true"]
SAFE_WRITING = ["acks=all", "enable.idempotence=true"]
# With room for the whole topic, kcat's fetcher never pauses. The rest are copyq's own settings.
TUNED_READING = [
    *SAFE_READING,
    "queued.min.messages=10000000",
    "queued.max.messages.kbytes=2097151",
    "fetch.wait.max.ms=2",
]
TUNED_WRITING = [*SAFE_WRITING, "linger.ms=1000", "socket.nagle.disable=true"]
LZ4 = "compression.type=lz4"

OURS, OURS_LZ4, PEER_LZ4 = "ironwake copyq", "ironwake copyq, lz4", "kcat pipe, same guarantees, lz4"


class Contest:
    def __init__(self, queue: str, pipeline: Path) -> None:
        self.queue = queue
        self.broker = queue.removeprefix("kafka://")
        self.names = (f"copy{number}" for number in itertools.count())
        self.dump = pipeline.with_name("dump")
        timed(IRONWAKE, "capture", pipeline, "--once", env={"QUEUE": queue})
        self.lines = pipeline.with_name("lines")
        self.messages = self.write_as_text("bench.cdc")
        self.mean_size = self.lines.stat().st_size / self.messages - 2
        timed(*self.kcat("source", [*SAFE_WRITING, LZ4]), "-P", "-l", self.lines)
        self.expected = self.digest_of(self.lines)
        self.payloads = pipeline.with_name("payloads")
        choose, share = random.Random(1), SAMPLE_MESSAGES / self.messages
        with self.lines.open("rb") as lines:
            self.payloads.write_bytes(b"".join(line for line in lines if choose.random() < share))

    def kcat(self, topic: str, settings: list[str]) -> list[str]:
        return ["kcat", "-q", "-b", self.broker, "-t", topic, "-K", "\t", *(f"-X{setting}" for setting in settings)]

    def write_as_text(self, topic: str) -> int:
        """kcat's pipe carries lines, so capture's messages become text, each with a key. Returns their number."""
        timed(*self.kcat(topic, TUNED_READING), "-C", "-e", "-f", "%R%s", output=self.dump)
        count = 0
        with self.dump.open("rb") as messages, self.lines.open("wb") as out:
            while header := messages.read(4):
                out.write(b"%011d\t%s\n" % (count, messages.read(struct.unpack(">i", header)[0]).translate(AS_TEXT)))
                count += 1
        return count

    @staticmethod
    def digest_of(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def copyq(self, topic: str, *options: str) -> list[object]:
        return [IRONWAKE, "copyq", f"{self.queue}/source", f"{self.queue}/{topic}", *options]

    def pipe(self, reading: list[str], writing: list[str], topic: str) -> list[object]:
        line = f"{shlex.join(self.kcat('source', reading))} -C -e | {shlex.join(self.kcat(topic, writing))} -P"
        return ["bash", "-o", "pipefail", "-c", line]

    def produce(self) -> float:
        """What the broker takes from a producer that has nothing to read."""
        return plain_producer(self.broker, next(self.names), self.messages, self.payloads)

    def measure(self, command: Callable[[str], list[object]]) -> float:
        """`command` fills the new, empty topic that it is given."""
        topic = next(self.names)
        timed(*self.copyq(topic, "--until-offset=0"))
        seconds = timed(*command(topic)).seconds
        timed(*self.kcat(topic, TUNED_READING), "-C", "-e", output=self.dump)
        require(self.digest_of(self.dump) == self.expected, f"topic {topic} differs from the source")
        return seconds


def run(bench: Bench) -> None:
    with servers("kafka") as running:
        contest = Contest(running.queue, write_workload(bench, "cics"))
        print(f"  {contest.messages:,} messages of {contest.mean_size:.0f} bytes on average")
        peers: dict[str, Callable[[str], list[object]]] = {
            "kcat pipe, same guarantees": partial(contest.pipe, SAFE_READING, SAFE_WRITING),
            "kcat pipe, same guarantees, tuned": partial(contest.pipe, TUNED_READING, TUNED_WRITING),
            "kcat pipe, its defaults": partial(contest.pipe, [], []),
            "kcat -P alone, from a file": lambda topic: [
                *contest.kcat(topic, TUNED_WRITING),
                "-P",
                "-l",
                contest.lines,
            ],
        }
        commands: dict[str, Callable[[str], list[object]]] = {
            OURS: contest.copyq,
            **peers,
            OURS_LZ4: lambda topic: contest.copyq(topic, f"--to-set={LZ4}"),
            PEER_LZ4: partial(contest.pipe, SAFE_READING, [*SAFE_WRITING, LZ4]),
        }
        contest.measure(contest.copyq)  # warms the broker
        contenders: dict[str, Callable[[], float]] = {
            **{name: partial(contest.measure, command) for name, command in commands.items()},
            PEER: contest.produce,
        }
        rates = bench.compare(contest.messages, "messages", contenders)
        for peer in (*peers, PEER):
            bench.ratio(rates, OURS, peer)
        bench.ratio(rates, OURS_LZ4, PEER_LZ4)

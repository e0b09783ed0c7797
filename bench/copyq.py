"""One Kafka topic into another, beside kcat -C | kcat -P"""

import hashlib
import itertools
import shlex
import struct
from functools import partial
from pathlib import Path

from capture import AS_TEXT
from harness import IRONWAKE, Bench, require, servers, timed
from workload import write_workload

OURS = "ironwake copyq"
# Every peer gives copyq's guarantees. The plain one has kcat's defaults otherwise, and so no compression.
SAFE_READING = ["check.crcs=true"]
SAFE_WRITING = ["acks=all", "enable.idempotence=true"]
# With room for the whole topic, kcat's fetcher never pauses.
TUNED_READING = ["queued.min.messages=10000000", "queued.max.messages.kbytes=2097151", "fetch.wait.max.ms=2"]
TUNED_WRITING = ["compression.type=lz4", "linger.ms=10", "socket.nagle.disable=true"]
PEERS = {
    "kcat -C | kcat -P": (SAFE_READING, SAFE_WRITING),
    "the same, lz4": (SAFE_READING, [*SAFE_WRITING, "compression.type=lz4"]),
    "the same, lz4 and tuned": (SAFE_READING + TUNED_READING, SAFE_WRITING + TUNED_WRITING),
}


class Contest:
    def __init__(self, queue: str, pipeline: Path) -> None:
        self.queue = queue
        self.names = (f"copy{number}" for number in itertools.count())
        self.dump = pipeline.with_name("dump")
        timed(IRONWAKE, "capture", pipeline, "--once", env={"QUEUE": queue})
        lines = pipeline.with_name("lines")
        self.messages = self.write_as_text("bench.cdc", lines)
        self.mean_size = lines.stat().st_size / self.messages - 2
        timed(*self.kcat("source", SAFE_WRITING + TUNED_WRITING), "-P", "-l", lines)
        self.expected = self.digest_of(lines)

    def kcat(self, topic: str, settings: list[str]) -> list[str]:
        broker = self.queue.removeprefix("kafka://")
        return ["kcat", "-q", "-b", broker, "-t", topic, "-K", "\t", *(f"-X{setting}" for setting in settings)]

    def write_as_text(self, topic: str, lines: Path) -> int:
        """kcat's pipe carries lines, so capture's messages become text, each with a key. Returns their number."""
        timed(*self.kcat(topic, TUNED_READING), "-C", "-e", "-f", "%R%s", output=self.dump)
        count = 0
        with self.dump.open("rb") as messages, lines.open("wb") as out:
            while header := messages.read(4):
                out.write(b"%011d\t%s\n" % (count, messages.read(struct.unpack(">i", header)[0]).translate(AS_TEXT)))
                count += 1
        return count

    @staticmethod
    def digest_of(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def copy(self, peer: tuple[list[str], list[str]] | None) -> float:
        topic = next(self.names)
        ours = [IRONWAKE, "copyq", f"{self.queue}/source", f"{self.queue}/{topic}"]
        timed(*ours, "--until-offset=0")  # creates the topic
        if peer is None:
            seconds = timed(*ours).seconds
        else:
            pipe = f"{shlex.join(self.kcat('source', peer[0]))} -C -e | {shlex.join(self.kcat(topic, peer[1]))} -P"
            seconds = timed("bash", "-o", "pipefail", "-c", pipe).seconds
        timed(*self.kcat(topic, TUNED_READING), "-C", "-e", output=self.dump)
        require(self.digest_of(self.dump) == self.expected, f"topic {topic} differs from the source")
        return seconds


def run(bench: Bench) -> None:
    with servers("kafka") as running:
        contest = Contest(running.queue, write_workload(bench, "cics"))
        print(f"  {contest.messages:,} messages of {contest.mean_size:.0f} bytes on average")
        contenders = {name: partial(contest.copy, peer) for name, peer in {OURS: None, **PEERS}.items()}
        for warm_up in contenders.values():
            warm_up()
        rates = bench.compare(contest.messages, "messages", contenders)
        for peer in PEERS:
            bench.ratio(rates, OURS, peer)

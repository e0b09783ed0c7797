"""a backlog drained through one partition and through two, and the CPU that each part spends on a change"""

import itertools
import os
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from backlog import Backlog, tune
from harness import IRONWAKE, Bench, Servers, require, servers, timed
from workload import CHANGES, ROWS, write_workload

LABELS = {1: "1 partition", 2: "2 partitions"}
WARM_UP_ROUNDS = 3


def read_cpu_seconds(running: Servers, server: str) -> float:
    """Of the server's process and its children, whether they still run or not."""
    pid = int(Path(running.directory, f"{server}.pid").read_text())
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = stat.read_text().rpartition(")")[2].split()
            if pid in (int(stat.parent.name), int(fields[1])):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def cpu_seconds(running: Servers, server: str) -> float:
    """A child that ends during a reading is missed by it."""
    return statistics.median(read_cpu_seconds(running, server) for _ in range(3))


class Costs:
    """Microseconds of CPU for each change, by part and by count of partitions."""

    def __init__(self, running: Servers) -> None:
        self.running = running
        self.samples: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, part: str, partitions: int, seconds: float, changes: int) -> None:
        self.samples[part][partitions].append(seconds * 1e6 / changes)

    @contextmanager
    def of_server(self, server: str, part: str, partitions: int, changes: int) -> Iterator[None]:
        before = cpu_seconds(self.running, server)
        yield
        self.add(part, partitions, cpu_seconds(self.running, server) - before, changes)

    def show(self) -> None:
        print(f"  {'microseconds of CPU for each change':<44}" + "".join(f"{label:>14}" for label in LABELS.values()))
        for part, samples in sorted(self.samples.items()):
            print(f"  {part:<44}" + "".join(f"{statistics.median(samples[count]):>14.2f}" for count in LABELS))


class Contest:
    """Every run must end with the same table as the first."""

    def __init__(self, bench: Bench, running: Servers) -> None:
        tune(running)
        self.running, self.costs = running, Costs(running)
        self.changes, self.logged = bench.size(CHANGES), bench.size(CHANGES) + bench.size(ROWS)
        self.pipeline = write_workload(bench, "cics")
        self.backlogs = {
            count: Backlog(running, f"in_{count}_", self.pipeline, f"partitions={count}") for count in LABELS
        }
        self.digests: set[str] = set()
        self.topics = itertools.count()

    def drain(self, partitions: int) -> float:
        backlog = self.backlogs[partitions]
        with backlog.fresh_copy() as database:
            with (
                self.costs.of_server("kafka", "broker, serving apply", partitions, self.changes),
                self.costs.of_server("postgres", "database", partitions, self.changes),
            ):
                timing = backlog.ironwake(database, "apply", "--once")
            self.digests.add(backlog.digest(database))
        require(f"wrote {self.changes} changes" in timing.stderr, timing.stderr)
        require(len(self.digests) == 1, f"{LABELS[partitions]} left another table")
        self.costs.add("apply", partitions, timing.cpu_seconds, self.changes)
        return timing.seconds

    def capture(self, partitions: int) -> None:
        env = {"NAME": f"captured{next(self.topics)}", "QUEUE": self.running.queue}
        with self.costs.of_server("kafka", "broker, taking from capture", partitions, self.logged):
            timing = timed(IRONWAKE, "capture", self.pipeline, "--once", "--set", f"partitions={partitions}", env=env)
        require(f"published {self.logged} changes" in timing.stderr, timing.stderr)
        self.costs.add("capture", partitions, timing.cpu_seconds, self.logged)


def run(bench: Bench) -> None:
    with servers() as running:
        contest = Contest(bench, running)
        # The broker's Java needs warming up.
        for count in [*LABELS] * WARM_UP_ROUNDS:
            contest.drain(count)
        contest.costs.samples.clear()
        contenders: dict[str, Callable[[], float]] = {LABELS[count]: partial(contest.drain, count) for count in LABELS}
        bench.ratio(bench.compare(contest.changes, "changes", contenders), LABELS[2], LABELS[1])
        for _, count in itertools.product(range(bench.runs), LABELS):
            contest.capture(count)
        contest.costs.show()

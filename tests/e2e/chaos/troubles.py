"""The kinds of fault. Each strikes a victim, lasts some seconds, and mends what it broke.

One returns False if it found nothing to strike, and is then not counted.
"""

import signal
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psycopg

from chaos.machinery import cut_connections
from harness import Database


@contextmanager
def frozen(victim):
    victim.send(signal.SIGSTOP)
    try:
        yield
    finally:
        victim.send(signal.SIGCONT)


def ending_with(number):
    def end(_site, stage, seconds):
        stage.wanted = 0
        stage.newest().send(number)
        time.sleep(seconds / 4)
        stage.wanted = 1

    return end


def reload(_site, stage, _seconds):
    stage.newest().send(signal.SIGHUP)


def freeze(_site, stage, seconds):
    with frozen(stage.newest()):
        time.sleep(seconds)


def freeze_and_replace(_site, stage, seconds):
    """The old one wakes beside its successor. A capture must then give way, and one replica too many is killed."""
    old = stage.newest()
    with frozen(old):
        new = stage.start()
        time.sleep(1 + seconds)
    if stage.command == "apply":
        time.sleep(1)
        (old if seconds < 1 else new).send(signal.SIGKILL)


def cut(site, stage, _seconds):
    process = stage.newest().process
    return sum(cut_connections(process, server.port) for server in (site.broker, site.database)) > 0


def lose_answers(site, server, seconds):
    """Requests pile up at a frozen server, which carries them out when their senders can no longer hear of it."""
    with frozen(server):
        time.sleep(min(seconds, 1))
        return sum(cut_connections(stage.newest().process, server.port) for stage in site.stages) > 0


def freeze_server(_site, server, seconds):
    with frozen(server):
        time.sleep(seconds)


def restarting_after(how):
    def restart(_site, server, seconds):
        server.end(how)
        time.sleep(seconds / 4)
        server.start()

    return restart


def fill_server_disk(_site, server, seconds):
    """Kafka halts on a full disk. PostgreSQL does once it needs a new file of WAL, which the longer faults hasten."""
    with server.disk.full():
        if server.name == "postgres" and seconds > 1:
            with suppress(psycopg.Error):
                Database(server.url).query("SELECT pg_switch_wal()")
        time.sleep(1 + seconds)
    server.end("kill")
    server.start()


def fill_our_disk(_site, disk, seconds):
    with disk.full():
        time.sleep(1 + seconds)


class Kind(NamedTuple):
    name: str
    weight: float
    victims: str
    strike: Callable


# A broker's start takes several seconds of CPU, so what needs one is rare.
KINDS = [
    Kind("kill capture", 10, "capture", ending_with(signal.SIGKILL)),
    Kind("kill apply", 14, "apply", ending_with(signal.SIGKILL)),
    Kind("kill run", 4, "run", ending_with(signal.SIGKILL)),
    Kind("stop a process", 5, "stage", ending_with(signal.SIGTERM)),
    Kind("reload a process", 5, "stage", reload),
    Kind("freeze capture", 5, "capture", freeze),
    Kind("freeze apply", 9, "apply", freeze),
    Kind("freeze capture and start a second", 7, "capture", freeze_and_replace),
    Kind("freeze apply and start another", 7, "apply", freeze_and_replace),
    Kind("cut a process's connections", 12, "client", cut),
    Kind("lose the broker's answers", 4, "broker", lose_answers),
    Kind("lose the database's answers", 4, "database", lose_answers),
    Kind("freeze the broker", 3, "broker", freeze_server),
    Kind("freeze the database", 3, "database", freeze_server),
    Kind("kill the database", 2.5, "database", restarting_after("kill")),
    Kind("restart the database", 1, "database", restarting_after("stop")),
    Kind("fill the database's disk", 2, "database", fill_server_disk),
    Kind("fill our disk", 3, "disk", fill_our_disk),
    Kind("kill the broker", 0.5, "broker", restarting_after("kill")),
    Kind("restart the broker", 0.2, "broker", restarting_after("stop")),
    Kind("fill the broker's disk", 0.4, "broker", fill_server_disk),
]


class Fault(NamedTuple):
    kind: Kind
    victim: object
    delay: float
    seconds: float

    def __str__(self):
        return f"{self.kind.name} ({self.victim}) at {self.delay:.1f} s for {self.seconds:.1f} s"


def draw_round(random, kinds, victims, count):
    """Faults that overlap, each with a victim of its own. A few outlast the consumer group's patience."""
    faults = {}
    for kind in random.choices(kinds, [kind.weight for kind in kinds], k=20 * count):
        victim = random.choice(victims[kind.victims])
        seconds = random.uniform(6, 12) if random.random() < 0.02 else random.uniform(0.05, 2)
        if len(faults) < count:
            faults.setdefault(victim, Fault(kind, victim, random.uniform(0, 2.5), seconds))
    return list(faults.values())

"""Readers of the targets, which hold all that they see against the source's books."""

import sqlite3
import time
import uuid
from collections import Counter, defaultdict
from contextlib import closing, suppress
from decimal import Decimal

import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from chaos.books import HEAD, TOTAL, state_of
from harness import parse_json


class Auditor:
    def __init__(self, books):
        self.books, self.looks = books, 0
        self.reached = Counter()  # how many commits of each household it has seen

    def has_reached(self, commits):
        return all(self.reached[household] >= count for household, count in commits.items())


class TableAuditor(Auditor):
    """Each look must show a state that the source had, and no older one than the last look."""

    def check(self, rows):
        """`rows` are (table, row) pairs from one snapshot."""
        households = defaultdict(dict)
        for table, row in rows:
            household, pocket, value = self.books.scribe.place(table, row)
            households[household][pocket] = value
        assert households.keys() >= self.reached.keys(), "a household has gone"
        for household, seen in households.items():
            total = sum(cents for pocket, cents in seen.items() if pocket != HEAD)
            assert total == TOTAL, f"household {household} has {total} cents, not {TOTAL}: {seen}"
            commit = seen.get(HEAD, 0)
            assert [state_of(seen)] == self.books.states[household][commit : commit + 1], (
                f"the source never had this state of household {household}: {seen}"
            )
            assert commit + 1 >= self.reached[household], f"household {household} went back to commit {commit}"
            self.reached[household] = commit + 1
        self.looks += 1

    def check_end(self):
        assert self.reached == self.books.commits()

    def _snapshot(self, connection):
        connection.execute("BEGIN" if self.books.bank.target.is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ")
        rows = []
        for table in self.books.bank.mappings:
            cursor = connection.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in cursor.description]
            exact = ([Decimal(repr(cell)) if isinstance(cell, float) else cell for cell in row] for row in cursor)
            rows += [(table, dict(zip(names, row, strict=True))) for row in exact]
        connection.execute("COMMIT")
        return rows

    def watch(self, over):
        while not over.is_set():
            with suppress(psycopg.Error, sqlite3.OperationalError), closing(self.books.bank.target.connect()) as link:
                while not over.wait(0.1):
                    self.check(self._snapshot(link))
            time.sleep(0.2)


class EventAuditor(Auditor):
    """The events of each key must be its committed changes, each once and in order."""

    def __init__(self, books):
        super().__init__(books)
        self.taken = Counter()

    def check(self, table, event):
        household, pocket, value = self.books.scribe.place(table, event["after"] or event["before"])
        index, values = self.taken[household, pocket], self.books.values[household, pocket]
        assert index < len(values), f"an event too many: {event}"
        op = "d" if values[index] is None else "c" if index == 0 or values[index - 1] is None else "u"
        expected = (op, values[index - 1] if op == "d" else values[index])
        assert (event["op"], value) == expected, f"change {index} of its key was {expected}, not {event}"
        self.taken[household, pocket] += 1
        self.reached[household] = self.taken[household, HEAD]
        self.looks += 1

    def check_end(self):
        assert self.taken == {key: len(values) for key, values in self.books.values.items()}, "events are missing"

    def watch(self, over):
        """Once it is over, goes on to the topics' ends."""
        bank = self.books.bank
        tables = {bank.target.topic(table): table for table in bank.mappings}
        places = [(topic, partition) for topic in tables for partition in range(bank.settings["partitions"])]
        settings = {"bootstrap.servers": bank.target.url.removeprefix("kafka://"), "group.id": uuid.uuid4().hex}
        settings |= {"enable.auto.commit": False, "auto.offset.reset": "error", "log_level": 0}
        settings |= {"reconnect.backoff.max.ms": 500, "fetch.wait.max.ms": 200}
        with closing(Consumer(settings)) as consumer:
            consumer.assign([TopicPartition(*place, OFFSET_BEGINNING) for place in places])
            while (messages := consumer.consume(1000, 1 if over.is_set() else 0.2)) or not over.is_set():
                for message in messages:
                    if message.error() is None and message.value() is not None:
                        self.check(tables[message.topic()], parse_json(message.value()))


def check_counts(books, status):
    counts = Counter()
    for mapping in status["mappings"].values():
        assert not mapping["needs_load"]
        counts.update({name: count for name, count in mapping.items() if type(count) is int and name != "applied"})
    assert +counts == books.counts, f"status counts {+counts}, but the source {books.counts}"

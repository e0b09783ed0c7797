"""The kafka:// target: every committed change as an event, once, whatever is killed."""

import random
import signal
import time
from contextlib import closing

import pytest

from bank import BLANK, CHARGE_SEGMENT, ROOT_SEGMENT, ImsBank, VsamBank, account, account_key, account_row
from bank import charge, charge_key, charge_row
from conftest import Backend
from event_topics import EventTopics
from harness import shared, wait_until
from unloads import hd_unload, repro, rewrite_dbd

PLAIN = {"format": "plain-json"}


@pytest.fixture
def topics(kafka, name):
    with closing(EventTopics(kafka, name)) as target:
        yield target


@pytest.fixture
def events_backend(ironwake, name, tmp_path, topics):
    return Backend(name, f"local:{tmp_path / 'queue.db'}", topics).exported_to(ironwake)


@pytest.fixture
def bank(ironwake, events_backend):
    return VsamBank(ironwake, events_backend, events=PLAIN)


@pytest.fixture
def ims(ironwake, events_backend):
    return ImsBank(ironwake, events_backend, events=PLAIN)


@pytest.mark.parametrize(("sample", "partitions"), [("cics-postings", 1), ("ims-online", 3), ("ims-batch", 1)])
def test_a_samples_events_fold_to_its_rows(ironwake, kafka, name, topics, sample, partitions):
    folder = shared(f"samples/{sample}")
    arguments = [folder / "pipeline.yaml", "--set", f"name={name}", "--set", f"partitions={partitions}"]
    arguments += ["--set", "events.format=plain-json"]
    ironwake.env.update(QUEUE=kafka, TARGET=kafka)
    ironwake("run", *arguments, "--once")
    topics.assert_tables(folder / "expected")
    assert "wrote 0 changes" in ironwake("run", *arguments, "--once").stderr
    for mapping, counts in ironwake("status", *arguments, "--json").json()["mappings"].items():
        topics.assert_each_once(mapping)
        ops = [event["op"] for event in topics.events(mapping)]
        assert (ops.count("c"), ops.count("u")) == (counts["inserted"], counts["updated"])


def test_every_committed_change_is_an_event_in_commit_order(bank, topics):
    bank.change(None, (2, 5), task=8)
    bank.change(None, (3, 5), task=9)
    bank.commit((None, (1, 1)), ((1, 1), (1, 2)), ((1, 2), None), (None, (1, 3)))
    bank.region.rollback(9)
    bank.region.commit(8)
    bank.run()
    assert topics.ops() == "c1 u1 d1 c1 c2"
    events = topics.events("accounts")
    assert [(event["before"], event["after"]) for event in events[:3]] == [
        (None, account_row(1, 1)),
        (account_row(1, 1), account_row(1, 2)),
        (account_row(1, 2), None),
    ]
    assert [event["transaction"]["total_order"] for event in events] == [1, 2, 3, 4, 1]
    assert len({event["transaction"]["id"] for event in events}) == 2

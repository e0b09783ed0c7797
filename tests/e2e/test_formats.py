"""Every stored format: what earlier releases wrote is carried on from, and what a later one wrote is refused."""

import re
import shutil
from contextlib import closing

import pytest

from bank import BLANK, VsamBank
from event_readers import read_messages
from event_topics import EventTopics
from faults import KILLED, killed, phase, work_files
from harness import Database, row_difference
from stored_formats import ARCHIVES, EVENT_TOPICS, EVENTS_PIPELINE, unpack

EACH_ARCHIVE = pytest.mark.parametrize("archive", sorted(ARCHIVES.iterdir()), ids=lambda path: path.name)
REFUSAL = re.compile(r"(version|format) 2\b.*this ironwake reads (version|format) 1\b")


def deliver_later_logs(folder):
    shutil.copytree(folder / "later", folder / "logs", dirs_exist_ok=True)


@EACH_ARCHIVE
def test_a_pipeline_goes_on_from_what_was_stored(ironwake, tmp_path, archive):
    unpack(archive, tmp_path)

    def on(variant, command, *rest):
        """The stored pipeline, or one with a queue or a target of its own."""
        changes = {
            "stored": [],
            "unbroken": ["queue=local:unbroken.queue.db", "target=sqlite:unbroken.db", "stats.file=unbroken.stats.db"],
            "rebuilt": ["target=sqlite:rebuilt.db"],
        }[variant]
        return ironwake(*command.split(), "accounts.yaml", *rest, *(f"--set={change}" for change in changes))

    def exceptions(variant):
        listed = on(variant, "exceptions", "--json", "--state", "open").jsonl()
        return sorted((each["mapping"], each["key"], each["time"], each["cause"]) for each in listed)

    stored = Database(f"sqlite:{tmp_path}/bank.db")
    assert stored.count("ironwake_units") and on("stored", "uow list", "--json").jsonl() and exceptions("stored")
    assert on("stored", "status", "--json").json()["mappings"]["loans"]["spilled"]
    assert len(on("stored", "jobs", "--json").jsonl()) == 1
    on("stored", "stats")
    on("stored", "recycle")
    on("stored", "mapping activate", "loans")
    deliver_later_logs(tmp_path)
    for variant in ("stored", "unbroken"):
        on(variant, "run", "--once")
        on(variant, "stats")
    on("stored", "condense", "archive")
    on("rebuilt", "apply", "--condensed", "archive")

    unbroken = Database(f"sqlite:{tmp_path}/unbroken.db")
    for target in (stored, Database(f"sqlite:{tmp_path}/rebuilt.db")):
        for table in ("accounts", "loans"):
            assert target.count(table) and not row_difference(target.rows(table), unbroken.rows(table))
    assert exceptions("stored") == exceptions("unbroken")
    totals = "SELECT mapping, inserts, updates, deletes, commits, exceptions FROM counts WHERE kind = 'DAYS' ORDER BY 1"
    counted = [Database(f"sqlite:{tmp_path}/{name}.stats.db").query(totals) for name in ("accounts", "unbroken")]
    assert counted[0] and counted[0] == counted[1]


def test_events_go_on_from_the_stored_state_topics(ironwake, tmp_path, kafka):
    """One after another, since the topics' names are part of what is stored."""
    for archive in sorted(ARCHIVES.iterdir()):
        folder = tmp_path / archive.name
        unpack(archive, folder)
        with closing(EventTopics(kafka, EVENTS_PIPELINE)) as topics:
            topics.close()
            for topic in EVENT_TOPICS:
                topics.create(f"{topics.name}.{topic}", cleanup_policy="compact", max_message_bytes=8000000)
                ironwake("copyq", f"local:topics.db#{topic}", f"{kafka}/{topics.name}.{topic}", cwd=folder)
            assert topics.count("cards") and not topics.has_tables(folder / "expected")
            deliver_later_logs(folder)
            ironwake("run", "cards.yaml", "--once", cwd=folder, env={"EVENTS": kafka})
            topics.assert_tables(folder / "expected")
            topics.assert_each_once("cards")


@pytest.fixture
def bank(ironwake, local_backend):
    bank = VsamBank(ironwake, local_backend, on_invalid="exception", stats={"file": "stats.db"})
    bank.insert((1, 1), (2, BLANK))
    bank.run()
    bank.insert((3, 3))
    return bank


def assert_refused(bank, *commands, expect=1):
    for command in commands:
        assert REFUSAL.search(bank(*command, expect=expect).stderr), command


def test_a_later_local_queue_is_refused(bank):
    Database(f"sqlite:{bank.folder}/queue.db").query("PRAGMA user_version = 2")
    assert_refused(bank, ["capture", "--once"], ["apply", "--once"], ["uow list"])


def test_later_state_tables_are_refused_and_their_engine_is_not_fenced(bank):
    bank.target.query("UPDATE ironwake_state SET checkpoint = json_set(checkpoint, '$.version', 2)")
    before = bank.target.rows("ironwake_state")
    (bank.folder / "copy.unload").write_bytes(b"")
    assert_refused(
        bank,
        ["apply", "--once"],
        ["status"],
        ["exceptions"],
        ["recycle"],
        ["mapping park", "accounts"],
        ["load", "accounts", "copy.unload"],
    )
    assert bank.target.rows("ironwake_state") == before


def test_a_later_message_in_the_ledger_is_refused(bank):
    bank.target.query("UPDATE ironwake_exceptions SET message = CAST(x'495704' || substr(message, 4) AS BLOB)")
    assert_refused(bank, ["recycle"], expect=4)


def test_later_condense_files_are_refused(bank):
    bank("condense", "archive")
    indexes = sorted((bank.folder / "archive").rglob("*.json"))
    assert len(indexes) > 1
    for index in indexes:
        sound = index.read_text()
        index.write_text(sound.replace('"version": 1', '"version": 2', 1))
        assert_refused(bank, ["condense", "archive"], ["apply", "--condensed", "archive"])
        index.write_text(sound)


def test_a_later_job_checkpoint_is_refused_and_its_work_is_kept(bank):
    bank("stats", env=killed(phase(3)), expect=KILLED)
    [checkpoint] = bank.folder.rglob("checkpoint.json")
    checkpoint.write_text(checkpoint.read_text().replace('"format": 1', '"format": 2'))
    before = work_files(checkpoint.parent)
    assert_refused(bank, ["stats"])
    assert work_files(checkpoint.parent) == before


def test_later_statistics_are_refused(bank):
    bank("stats")
    Database(f"sqlite:{bank.folder}/stats.db").query("PRAGMA user_version = 2")
    assert_refused(bank, ["stats"], ["stats", "--show"], expect=2)


@pytest.mark.parametrize("part", ["envelope", "restart point", "heartbeat", "spill"])
def test_a_later_message_on_a_topic_is_refused(ironwake, server_backend, part):
    bank = VsamBank(ironwake, server_backend)
    bank.insert((1, 1))
    bank("capture", "--once")
    with closing(EventTopics(server_backend.queue, server_backend.name)) as topics:
        values = [message.value() for message in read_messages(topics.url, f"{topics.name}.cdc")]
        later_envelope = b"IW\x04" + values[0][3:]
        if part == "envelope":
            topics.produce("cdc", later_envelope)
            assert_refused(bank, ["apply", "--once"], ["capture", "--once"], expect=4)
        elif part == "spill":
            bank("mapping drain", "accounts")
            topics.create(f"{topics.name}.spill.accounts")
            topics.produce("spill.accounts", later_envelope)
            bank.insert((2, 2))
            bank.run()
            bank("mapping activate", "accounts")
            assert_refused(bank, ["apply", "--once"], expect=4)
        else:
            opening = b'"version":1,"partitions"' if part == "restart point" else b'"version":1,"finished"'
            topics.delete(f"{topics.name}.cdc")
            topics.create(f"{topics.name}.cdc")
            topics.produce("cdc", *(value.replace(opening, opening.replace(b"1", b"2")) for value in values))
            assert_refused(bank, ["lag"], ["capture", "--once"])

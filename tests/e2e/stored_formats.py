"""Makes tests/formats/NAME.tar.xz: everything that ironwake stores, caught half way through examples/bank.

    IRONWAKE=build/ironwake QUEUE=kafka://HOST:PORT python tests/e2e/stored_formats.py NAME

`accounts` reads CICS logs into SQLite, and has open units, open exceptions, a spill, condense files, statistics and a
killed job. `cards` reads IMS logs into events, whose topics are kept in a local queue. The other logs are in later/.
"""

import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import yaml

from event_topics import EventTopics
from faults import KILLED, killed, phase
from harness import ROOT, Ironwake, write_yaml

ARCHIVES = ROOT / "tests/formats"
EVENTS_PIPELINE = "stored-formats"
EVENT_TOPICS = ["state", "state.exceptions", "state.keys", "events.cards", "events.charges"]
HERE = "@FOLDER@"


def move_job_checkpoints(folder, old, new):
    """They name their folders in full."""
    for path in folder.rglob("checkpoint.json"):
        path.write_text(path.read_text().replace(str(old), str(new)))


def unpack(archive, folder):
    with tarfile.open(archive) as files:
        files.extractall(folder)
    move_job_checkpoints(folder, HERE, folder.resolve())


def amend(path, **settings):
    write_yaml(path, {**yaml.safe_load(path.read_text()), **settings})


def simulate_half(ironwake, pipeline, *options):
    ironwake("simulate", pipeline, "--rows", 10, "--changes", 120, "--rotate", 12000, "--concurrency", 6, *options)
    for pattern in yaml.safe_load((ironwake.cwd / pipeline).read_text())["source"]["logs"]:
        files = sorted(ironwake.cwd.glob(pattern))
        for file in files[(len(files) + 1) // 2 :]:
            file.rename(ironwake.cwd / "later" / file.name)


def make_accounts(ironwake):
    amend(ironwake.cwd / "accounts.yaml", on_invalid="exception", partitions=2)
    simulate_half(ironwake, "accounts.yaml", "--invalid", 10)
    ironwake("mapping", "drain", "accounts.yaml", "loans")
    ironwake("run", "accounts.yaml", "--once")
    ironwake("condense", "accounts.yaml", "archive")
    ironwake("stats", "accounts.yaml")
    ironwake("stats", "accounts.yaml", env=killed(phase(3)), expect=KILLED)


def make_cards(ironwake, kafka):
    amend(ironwake.cwd / "cards.yaml", name=EVENTS_PIPELINE, target="${EVENTS}", events={"format": "plain-json"})
    ironwake.env["EVENTS"] = kafka
    simulate_half(ironwake, "cards.yaml", "--expected", "expected")
    with closing(EventTopics(kafka, EVENTS_PIPELINE)):
        ironwake("run", "cards.yaml", "--once")
        for topic in EVENT_TOPICS:
            ironwake("copyq", f"{kafka}/{EVENTS_PIPELINE}.{topic}", f"local:topics.db#{topic}")


def without_owner(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def main(name):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve() / "bank"
        shutil.copytree(ROOT / "examples/bank", folder, ignore=shutil.ignore_patterns("*.md"))
        (folder / "later").mkdir()
        ironwake = Ironwake(folder)
        make_accounts(ironwake)
        make_cards(ironwake, os.environ["QUEUE"])
        ironwake.reap()
        move_job_checkpoints(folder, folder, HERE)
        ARCHIVES.mkdir(exist_ok=True)
        # Never over one that exists: a later release must open what an earlier one wrote.
        with tarfile.open(ARCHIVES / f"{name}.tar.xz", "x:xz") as archive:
            archive.add(folder, ".", filter=without_owner)


if __name__ == "__main__":
    main(*sys.argv[1:])

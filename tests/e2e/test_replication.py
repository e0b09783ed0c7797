"""Logs to rows, exactly once: the samples, crashes, second copies, partitions and large units."""

import os
import pty
import random
import shutil
import signal
import subprocess
import time

import pytest

from bank import VsamBank
from harness import BINARY, ROOT, shared, wait_until

SAMPLES = {
    "cics-postings": [f"replog{number}.log" for number in (8, 9, 10, 11)],
    "ims-online": [f"ims1-{number}.log" for number in (8, 9, 10)],
}


class Sample:
    """A sample's pipeline, reading a folder of logs that the test fills."""

    def __init__(self, name, backend, folder):
        self.source = shared(f"samples/{name}")
        self.expected = self.source / "expected"
        self.files = SAMPLES[name]
        self.logs = folder / "logs"
        self.logs.mkdir()
        self.arguments = [self.source / "pipeline.yaml", *backend.overrides, "--set", f"source.logs={self.logs}/*.log"]

    def deliver(self, *files):
        for file in files:
            shutil.copyfile(self.source / "logs" / file, self.logs / file)

    def pieces(self, size):
        """Appends the logs a piece at each step."""
        for file in self.files:
            data = (self.source / "logs" / file).read_bytes()
            for start in range(0, len(data), size):
                with (self.logs / file).open("ab") as log:
                    log.write(data[start : start + size])
                yield


@pytest.fixture(params=SAMPLES)
def sample(request, backend, tmp_path):
    return Sample(request.param, backend, tmp_path)


def test_a_sample_gives_its_rows_and_running_again_changes_nothing(ironwake, backend, sample):
    sample.deliver(*sample.files)
    ironwake("run", *sample.arguments, "--once")
    backend.target.assert_tables(sample.expected)
    counts = ironwake("status", *sample.arguments, "--json").json()["mappings"]
    assert all(mapping["applied"] > 0 and mapping["rolled_back"] > 0 for mapping in counts.values())

    again = ironwake("run", *sample.arguments, "--once")
    assert "published 0 changes" in again.stderr and "wrote 0 changes" in again.stderr
    backend.target.assert_tables(sample.expected)
    assert ironwake("status", *sample.arguments, "--json").json()["mappings"] == counts


def test_a_sample_fed_a_file_at_a_time_and_cleared_behind(ironwake, backend, sample):
    for index, file in enumerate(sample.files):
        sample.deliver(file)
        ironwake("capture", *sample.arguments, "--once")
        ironwake("apply", *sample.arguments, "--once")
        if index > 0:
            (sample.logs / sample.files[index - 1]).unlink()
    backend.target.assert_tables(sample.expected)


def test_a_sample_with_either_process_killed_at_random(ironwake, backend, sample):
    chance = random.Random(1)
    running = {stage: ironwake.start(stage, *sample.arguments) for stage in ("capture", "apply")}
    for _ in sample.pieces(20_011):
        time.sleep(chance.uniform(0, 0.2))
        stage = chance.choice(list(running))
        assert running[stage].kill().returncode == -signal.SIGKILL, running[stage].stderr
        running[stage] = ironwake.start(stage, *sample.arguments)
    running["apply"].wait_until(lambda: backend.target.has_tables(sample.expected), "the expected rows")
    for process in running.values():
        process.kill()
    ironwake("run", *sample.arguments, "--once")
    backend.target.assert_tables(sample.expected)


def simulated(ironwake, backend, tmp_path, pipeline, *options, partitions=1):
    """Returns the pipeline's arguments, and leaves its expected rows in expected/."""
    shutil.copytree(ROOT / "examples/bank", tmp_path / "bank")
    arguments = [tmp_path / "bank" / pipeline, *backend.overrides, "--set", f"partitions={partitions}"]
    ironwake("simulate", *arguments, *options, "--expected", tmp_path / "expected")
    return arguments


def accounted(ironwake, arguments):
    mappings = ironwake("status", *arguments, "--json").json()["mappings"].values()
    return sum(mapping["applied"] + mapping["rolled_back"] + mapping["filtered"] for mapping in mappings)


@pytest.mark.parametrize(("pipeline", "partitions"), [("accounts.yaml", 1), ("cards.yaml", 3)])
def test_kills_in_the_middle_of_a_backlog_lose_and_double_nothing(ironwake, backend, tmp_path, pipeline, partitions):
    options = ["--rows", 2000, "--changes", 60000, "--concurrency", 20, "--rotate", 3_000_000]
    arguments = simulated(ironwake, backend, tmp_path, pipeline, *options, partitions=partitions)
    chance = random.Random(2)
    for _ in range(8):
        process = ironwake.start("run", *arguments)
        time.sleep(chance.uniform(0.03, 0.4))
        assert process.kill().returncode == -signal.SIGKILL, process.stderr
    ironwake("run", *arguments, "--once")
    backend.target.assert_tables(tmp_path / "expected")

    unbroken = [*arguments, "--set", "queue=local:unbroken.queue.db", "--set", "target=sqlite:unbroken.db"]
    ironwake("run", *unbroken, "--once")
    assert accounted(ironwake, arguments) == accounted(ironwake, unbroken) > 60000


def test_a_unit_larger_than_memory_allows_is_seen_whole_or_not_at_all(ironwake, backend, tmp_path):
    size = 180_000
    options = ["--changes", size, "--unit-size", size, "--concurrency", 1, "--rollbacks", 0, "--mix", "0/100/0"]
    arguments = simulated(ironwake, backend, tmp_path, "accounts.yaml", *options)
    ironwake("capture", *arguments, "--once")
    apply = ironwake.start("apply", *arguments, "--once")
    seen = set()
    while apply.returncode is None:
        seen.add((backend.target.count("accounts") > 0, backend.target.count("ironwake_units") > 0))
        seen.add(backend.target.count("accounts"))
    apply.wait()
    assert (False, True) in seen, "it waited in the target"
    assert {each for each in seen if isinstance(each, int)} <= {0, backend.target.count("accounts")}
    assert backend.target.count("accounts") + backend.target.count("loans") == size
    assert backend.target.count("ironwake_units") == 0


def test_follows_a_growing_log_and_stops_cleanly(ironwake, backend):
    bank = VsamBank(ironwake, backend)
    process = bank.start("run")
    for number in (1, 2):
        bank.insert((number, 100))
        bank.write()
        process.wait_until(lambda: bank.target.count("accounts") == number, "the row")  # noqa: B023
    assert "published 2 changes" in process.stop().stderr


@pytest.mark.parametrize("stage", ["capture", "apply"])
def test_a_frozen_process_that_was_replaced_changes_nothing(ironwake, backend, stage):
    bank = VsamBank(ironwake, backend)
    bank.insert((1, 0))
    running = {each: bank.start(each) for each in ("capture", "apply")}
    running["apply"].wait_until(lambda: bank.target.count("accounts") == 1, "the first row")
    wait_until(lambda: bank.status()["apply"]["messages_behind"] == 0, "the checkpoint")
    stale = running[stage]
    stale.send_signal(signal.SIGSTOP)
    for cents in range(20):
        bank.commit(((1, cents), (1, cents + 1)))
    bank.insert((2, 5))
    successor = bank.start(stage)
    successor.wait_until(lambda: bank.target.count("accounts") == 2, "the second row")
    stale.send_signal(signal.SIGCONT)
    if stage == "capture":
        assert "has taken over" in stale.wait(1).stderr
    else:
        stale.wait_until(lambda: "has taken over" in stale.stderr or "standing by" in stale.stderr, "its fence")

    bank.insert((3, 7))
    bank.write()
    successor.wait_until(lambda: bank.target.count("accounts") == 3, "the third row")
    bank.assert_accounts((1, 20), (2, 5), (3, 7))
    assert bank.counts() == {"inserted": 3, "updated": 20}


def test_shows_progress_on_a_terminal_only(ironwake, local_backend, tmp_path):
    arguments = simulated(ironwake, local_backend, tmp_path, "accounts.yaml", "--changes", 2000)
    assert "\r" not in ironwake("capture", *arguments, "--once").stderr
    ours, theirs = pty.openpty()
    subprocess.run([BINARY, "apply", *arguments, "--once"], stderr=theirs, check=True)
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert "apply: " in shown and "messages behind" in shown and "\r\x1b[K" in shown


def test_every_command_has_help_with_examples(ironwake):
    assert ironwake("--version").stdout.startswith("ironwake 0.")
    listing = ironwake("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    commands = [line.split()[0] for line in listing.splitlines()]
    assert {"capture", "apply", "run", "status", "simulate", "uow"} <= set(commands)
    for command in commands:
        assert f"ironwake {command} " in ironwake(command, "--help").stdout.split("Examples:")[1]
    assert "unknown command" in ironwake("replicate", expect=2).stderr
    assert "too few arguments" in ironwake("run", expect=2).stderr

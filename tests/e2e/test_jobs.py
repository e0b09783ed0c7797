"""Restarting a job, with `stats` as the job, and the `jobs` command."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from bank import BLANK, VsamBank
from faults import KILLED, disk_full, killed, phase, phases_run, phases_skipped, signalled, work_files
from harness import Database

PHASES = ["read", "summarise", "update", "cutover"]


class Job:
    """A statistics file that has had one run, and more to count: an open unit's end, and exceptions."""

    def __init__(self, ironwake, backend):
        self.bank = bank = VsamBank(ironwake, backend, on_invalid="exception", partitions=2)
        bank.settings.update(jobs={"work_dir": "disk/work"}, stats={"file": "out/s.db", "report": "out/s.html"})
        self.work, self.out, self.saved = bank.folder / "disk/work", bank.folder / "out", bank.folder / "saved"
        self.out.mkdir()
        bank.insert((1, 10), (2, BLANK))
        bank.change(None, (3, 30), task=9)
        bank.run()
        bank("stats")
        shutil.copytree(self.out, self.saved)
        self.before = self.contents()
        bank.log.clock.advance(86400)
        bank.region.commit(9)
        bank.insert((4, BLANK), *((number, 0) for number in range(10, 3000)))
        bank.change(None, (5, 50), task=9)
        bank.run()
        bank("stats")
        self.unbroken = self.contents()
        assert self.unbroken != self.before
        self.rewind()

    def rewind(self):
        shutil.copytree(self.saved, self.out, dirs_exist_ok=True)

    def contents(self):
        file = Database(f"sqlite:{self.out / 's.db'}")
        tables = [file.rows(table) for table in ("counts", "counted_exceptions", "gaps")]
        return [*tables, file.query("SELECT key FROM carried")]

    def __call__(self, *options, **settings):
        return self.bank("stats", *options, **settings)

    def listed(self, *options):
        return self.bank("jobs", "--json", *options).jsonl()

    def assert_resumes(self, number, *options):
        result = self(*options)
        assert (phases_skipped(result), phases_run(result)) == (list(range(1, number)), list(range(number, 5)))
        self.assert_done()

    def assert_done(self):
        assert self.contents() == self.unbroken
        assert "2026-03-03" in (self.out / "s.html").read_text()
        assert work_files(self.work) == []
        self.rewind()


@pytest.fixture
def job(ironwake, backend):
    return Job(ironwake, backend)


@pytest.fixture
def local_job(ironwake, local_backend):
    return Job(ironwake, local_backend)


def test_killed_in_each_phase_it_resumes_there(job):
    for number, name in enumerate(PHASES, 1):
        job(env=killed(phase(number)), expect=KILLED)
        [entry] = job.listed()
        assert (entry["job"], entry["state"], entry["phase"]) == ("stats", "interrupted", name)
        assert job.contents() == job.before
        job.assert_resumes(number)


def test_killed_at_every_write_of_the_cutover_it_counts_nothing_twice(local_job):
    job = local_job
    for skip in itertools.count():
        if job(env=killed(phase(4), skip), expect=(0, KILLED)).returncode == 0:
            break
        assert job.contents() in (job.before, job.unbroken)
        job()
        job.assert_done()
    assert skip > 15


def test_with_its_disk_full_in_each_phase_it_resumes_there(job):
    for number in (1, 2, 3):
        failed = job(env=disk_full(phase(number), job.work), expect=1)
        assert os.strerror(errno.ENOSPC) in failed.stderr and "--set jobs.work_dir" in failed.stderr
        job.assert_resumes(number)
    assert "disk has room" in job(env=disk_full(phase(4), job.out), expect=1).stderr
    assert job.contents() == job.before
    job.assert_resumes(4)


def test_a_disk_that_fills_part_way_through_a_phase_costs_nothing(local_job):
    job = local_job
    for folder in (job.work, job.out):
        for skip in itertools.count(step=3):
            if job(env=disk_full("", folder, skip), expect=(0, 1)).returncode == 0:
                break
            job()
            job.assert_done()
        job.assert_done()
        assert skip > 15


def test_a_restart_moves_to_another_folder_while_the_first_stays_full(local_job):
    job = local_job
    for number in (1, 2, 3):
        job(env=disk_full(phase(number), job.work), expect=1)
        moved = ["--set", "jobs.work_dir=spare", "--set", "jobs.memory=1MiB"]
        result = job(*moved, env=disk_full("", job.work))
        assert phases_run(result) == list(range(number, 5))
        assert work_files(job.bank.folder / "spare") == []
        job.assert_done()


def test_a_later_try_finds_the_other_folder_by_itself(local_job):
    job = local_job
    job(env=killed(phase(2)), expect=KILLED)
    job("--set", "jobs.work_dir=spare", env=killed(phase(4)), expect=KILLED)
    [entry] = job.listed()
    assert [Path(folder).parent.name for folder in entry["folders"]] == ["work", "spare"]
    job.assert_resumes(4)
    assert work_files(job.bank.folder / "spare") == []


@pytest.fixture
def fill_disk(local_job):
    """Fills the work folder's disk and gives the environment for runs. The disk is real where we may mount one."""
    disk = local_job.work.parent
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], capture_output=True).returncode != 0:
        yield lambda: disk_full("", disk)
        return

    def fill():
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(1 << 20))
        return {}

    yield fill
    subprocess.run(["umount", disk], check=True)


def test_a_disk_with_no_byte_left_does_not_stop_a_restart_elsewhere(local_job, fill_disk):
    job = local_job
    job(env=killed(phase(2)), expect=KILLED)
    full = fill_disk()
    assert "No space left" in job(env=full, expect=1).stderr
    assert phases_run(job("--set", "jobs.work_dir=spare", env=full)) == [2, 3, 4]
    job.assert_done()


def test_sigterm_stops_it_with_its_work_kept(local_job):
    job = local_job
    assert "stopped on request" in job(env=signalled(phase(2), signal.SIGTERM), expect=1).stderr
    [entry] = job.listed()
    assert (entry["state"], entry["failure"]) == ("failed", "stopped on request")
    job.assert_resumes(entry["finished_phases"] + 1)


def test_a_second_run_is_refused_while_the_first_goes_on(local_job, ironwake):
    job = local_job
    first = ironwake.start("stats", job.bank.path, env=signalled(phase(3), signal.SIGSTOP))
    first.wait_until(lambda: Path(f"/proc/{first.pid}/stat").read_text().split()[2] == "T", "it to be held")
    [entry] = job.listed()
    assert (entry["state"], entry["phase"]) == ("running", "update")
    assert "already running" in job(expect=1).stderr
    assert "already running" in job.bank("jobs abandon", entry["id"], expect=1).stderr
    first.send_signal(signal.SIGCONT)
    first.wait()
    job.assert_done()


def test_a_job_that_another_has_overtaken_reads_again(local_job):
    job = local_job
    job(env=killed(phase(4)), expect=KILLED)
    job.bank.settings["jobs"]["work_dir"] = "unrelated"
    job()
    job.bank.settings["jobs"]["work_dir"] = "disk/work"
    assert "going back to phase 1" in job().stderr
    job.assert_done()


def test_a_damaged_work_file_is_made_again(local_job):
    job = local_job
    job(env=killed(phase(2)), expect=KILLED)
    [events] = job.work.glob("*/events")
    with events.open("r+b") as file:
        file.seek(5000)
        file.write(b"damage")
    assert "is damaged" in job(expect=1).stderr
    assert "going back to phase 1" in job().stderr
    job.assert_done()


def test_changed_settings_start_it_over(local_job):
    job = local_job
    job("--set", "stats.file=other.db", env=killed(phase(3)), expect=KILLED)
    assert 'because "stats.file" has changed' in job().stderr
    job.assert_done()


def test_with_restart_off_a_failure_leaves_nothing(local_job):
    job = local_job
    job.bank.settings["jobs"]["restart"] = False
    job(env=disk_full(phase(3), job.work), expect=1)
    assert work_files(job.work) == [] and job.listed() == []
    job.assert_resumes(1)


def test_an_abandoned_job_is_gone(local_job):
    job = local_job
    assert job.bank("jobs").stdout == "No job is unfinished.\n"
    job(env=killed(phase(3)), expect=KILLED)
    [entry] = job.listed()
    assert entry["bytes"] > 50000
    assert f"{entry['id']}  stats\n  interrupted in phase 3 of 4, update" in job.bank("jobs list").stdout
    job.bank("jobs abandon", entry["id"])
    assert work_files(job.work) == []
    assert "no unfinished job" in job.bank("jobs abandon", entry["id"], expect=2).stderr
    job.assert_resumes(1)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("jobs.memory=64", "with a unit"),
        ("jobs.memory=1KiB", "at least 1MiB"),
        ("jobs.memory=-1G", "with a unit"),
        ("stats.time_zone=Mars/Olympus", "not a time zone"),
        ("stats.keep_days=0", "keep_days"),
    ],
)
def test_a_wrong_setting_is_named(ironwake, local_backend, setting, message):
    assert message in VsamBank(ironwake, local_backend)("stats", "--set", setting, expect=2).stderr

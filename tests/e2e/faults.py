"""Interrupts a job at an exact point, with no hook in the product: faults.c is preloaded and watches its messages.

    ironwake("load", ..., env=killed(phase(2)), expect=KILLED)
    ironwake("load", ..., env=disk_full(phase(2), tmp_path / "bank.jobs"), expect=1)
    assert phases_run(ironwake("load", ...)) == [2, 3]

A fault strikes at the first write, sync or send after the message, or `skip` such calls later.
"""

import functools
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

KILLED = -signal.SIGKILL


@functools.cache
def _shim_folder():
    folder = tempfile.TemporaryDirectory(prefix="ironwake-faults.")
    source = Path(__file__).with_suffix(".c")
    subprocess.run(
        ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-O1", "-o", f"{folder.name}/faults.so", source, "-ldl"], check=True
    )
    return folder


def _environment(after, skip, **fault):
    return {
        "LD_PRELOAD": f"{_shim_folder().name}/faults.so",
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        "FAULT_AFTER": after,
        "FAULT_SKIP": skip,
        **fault,
    }


def phase(which):
    """The message with which a phase begins, by its number from 1."""
    return f": phase {which} of "


def signalled(after, number, skip=0):
    """The environment for a run that gets the signal once it has logged `after`. SIGSTOP holds it there."""
    return _environment(after, skip, FAULT_SIGNAL=int(number))


def killed(after, skip=0):
    return signalled(after, signal.SIGKILL, skip)


def at_kafka_commit(number, signal_number=0):
    """The environment for a run that gets a signal before that commit, from 1; or with none, no answer to it."""
    return _environment(None, 0, FAULT_COMMIT=number, FAULT_SIGNAL=int(signal_number))


def at_postgres_commit(number):
    """The environment for a run that loses its connection once that commit, from 1, has succeeded."""
    return _environment(None, 0, FAULT_SQL_COMMIT=number)


def frozen_at_topic(topic, skip=0):
    """The environment for a run that gets SIGSTOP as it asks where the topic ends."""
    return _environment(None, skip, FAULT_TOPIC=topic)


def disk_full(after, folder, skip=0):
    """The environment for a run in which nothing under `folder` can be written once it has logged `after`, or ""."""
    return _environment(after, skip, FAULT_FOLDER=Path(folder).resolve())


def phases_run(process):
    """The numbers of the phases that a run began."""
    return [int(number) for number in re.findall(r": phase (\d+) of ", process.stderr)]


def phases_skipped(process):
    return [int(number) for number in re.findall(r": skipping phase (\d+) of ", process.stderr)]


def work_files(folder):
    """Every file under a work folder, checkpoints included."""
    return sorted(path for path in Path(folder).rglob("*") if not path.is_dir())

"""Run by `scripts/trial soak`: under steady traffic, no process's memory, descriptors or threads grow."""

import os
import shutil
import signal
import time
from contextlib import closing
from statistics import median

from event_topics import EventTopics
from footprint import Footprint, footprint
from harness import ROOT
from watching import Listening

MINUTES = float(os.environ.get("TRIAL_MINUTES", 30))
CHANGES_A_SECOND = 30
# Enough keys to touch every page of the event target's 16 MiB table of recent keys, which would else seem to grow.
ROWS = 15_000
SCRAPES_BETWEEN_RELOADS = 10
PARTS = 6
# Allocators and buffers settle during the first part, so growth is counted from the second.
ALLOWED_GROWTH = Footprint(resident_mib=2, peak_mib=float("inf"), descriptors=1, threads=1)


class Pipeline:
    """One of the examples, with `simulate` appending to its logs, which roll over every minute or so."""

    def __init__(self, ironwake, example, target, **settings):
        self.ironwake, self.target, self.folder = ironwake, target, ironwake.cwd / settings["name"]
        shutil.copytree(ROOT / "examples/bank", self.folder)
        overrides = [f"--set={name}={value}" for name, value in {"target": target.url, **settings}.items()]
        self.arguments = [self.folder / example, *overrides]
        shape = f"--rows={ROWS} --rate={CHANGES_A_SECOND} --mix=80/10/10 --rotate=500000".split()
        self.traffic = self.start("simulate", *shape, "--expected", self.folder / "expected")

    def start(self, command, *options):
        return self.ironwake.start(command, *self.arguments, *options)

    def finish(self):
        self.start("run", "--once").wait()
        self.target.assert_tables(self.folder / "expected")


def medians_by_part(samples):
    size = len(samples) // PARTS
    parts = [samples[part * size : (part + 1) * size] for part in range(PARTS)]
    return [Footprint(*map(median, zip(*part, strict=True))) for part in parts]


def test_soak(ironwake, kafka, postgres, name):
    with closing(EventTopics(kafka, f"{name}-events")) as topics:
        tables = Pipeline(ironwake, "accounts.yaml", postgres, name=f"{name}-tables", queue=kafka, partitions=2)
        reloaded = Pipeline(ironwake, "cards.yaml", postgres, name=f"{name}-reloaded", queue=kafka)
        plain = {"events.format": "plain-json"}
        events = Pipeline(ironwake, "cards.yaml", topics, name=topics.name, queue=kafka, **plain)
        stages = {
            "capture, CICS": Listening(tables, "capture"),
            "apply, PostgreSQL, replica 1": Listening(tables, "apply"),
            "apply, PostgreSQL, replica 2": Listening(tables, "apply"),
            "capture, IMS": Listening(events, "capture"),
            "apply, events": Listening(events, "apply"),
            "run, reloaded": Listening(reloaded, "run"),
        }
        samples = {label: [] for label in stages}
        for stage in stages.values():
            stage.ready()
        end, scrapes = time.monotonic() + 60 * MINUTES, 0
        while time.monotonic() < end:
            for label, stage in stages.items():
                samples[label].append(footprint(stage.process.pid))
                assert [stage.request(path)[0] for path in ("/metrics", "/", "/healthz")] == [200] * 3
            scrapes += 1
            if scrapes % SCRAPES_BETWEEN_RELOADS == 0:
                stages["run, reloaded"].process.send_signal(signal.SIGHUP)
            time.sleep(2)

        grown = []
        print(f"\n{scrapes} scrapes; medians of MiB/descriptors/threads for each {MINUTES / PARTS:g} minutes")
        for label, series in samples.items():
            parts = medians_by_part(series)
            print(f"{label:<30}", *(f"{p.resident_mib:6.1f}/{p.descriptors:g}/{p.threads:g}" for p in parts))
            changes = zip(Footprint._fields, parts[1], parts[-1], ALLOWED_GROWTH, strict=True)
            grown += [f"{label}: {what}" for what, early, late, allowed in changes if late - early > allowed]
        for pipeline in (tables, reloaded, events):
            pipeline.traffic.stop()
        for stage in stages.values():
            stage.process.stop()
        for pipeline in (tables, reloaded, events):
            pipeline.finish()
        assert not grown

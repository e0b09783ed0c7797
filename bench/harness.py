"""Runs benchmarks. Each is a module in this folder with a `run(bench: Bench) -> None`."""

import argparse
import importlib
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
IRONWAKE = Path(os.environ.get("IRONWAKE", ROOT / "build/ironwake")).resolve()
SERVICES = ROOT / "scripts/services"


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_mib: float  # resident, and never below the size of this Python process
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Servers:
    queue: str
    target: str
    directory: str

    def control(self, *arguments: str) -> str:
        """Runs scripts/services on these servers, and returns what it prints."""
        return timed(SERVICES, *arguments, env={"IRONWAKE_SERVICES_DIR": self.directory}).stdout


def timed(*command: object, env: Mapping[str, str] | None = None, output: Path | None = None) -> Timing:
    """Runs a command that must succeed. Its standard output goes to `output`, or else into the result."""
    words = [str(word) for word in command]
    with open(output, "wb+") if output else tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        started = time.perf_counter()
        with subprocess.Popen(words, env={**os.environ, **(env or {})}, stdout=out, stderr=err) as child:
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        stdout, stderr = "" if output else out.read().decode(), err.read().decode()
    if child.returncode != 0:
        sys.exit(f"{' '.join(words)} exited with {child.returncode}:\n{stderr}")
    return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, stdout, stderr)


def require(condition: bool, failure: str) -> None:
    """A figure for a wrong result is worthless, so a failed check ends the run."""
    if not condition:
        sys.exit(f"wrong result: {failure}")


@contextmanager
def servers(*only: str) -> Iterator[Servers]:
    """A new Kafka broker and PostgreSQL cluster, or `only` one of "kafka" and "postgres". Removed afterwards."""
    directory = tempfile.mkdtemp(prefix="ironwake-services.", dir="/var/tmp")
    env = {"IRONWAKE_SERVICES_DIR": directory}
    try:
        addresses = dict(line.split("=", 1) for line in timed(SERVICES, "start", *only, env=env).stdout.splitlines())
        yield Servers(addresses.get("QUEUE", ""), addresses.get("TARGET", ""), directory)
    finally:
        timed(SERVICES, "destroy", env=env)


@dataclass(frozen=True)
class Bench:
    directory: Path  # scratch, removed afterwards
    scale: float
    runs: int

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def compare(self, count: float, unit: str, contenders: Mapping[str, Callable[[], float]]) -> dict[str, float]:
        """Runs contenders that each handle `count` of `unit` and return their seconds; prints and returns the rates.

        They take turns, so that a drift in the machine's speed falls on all alike.
        """
        rates: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(self.runs):
            for name, contender in contenders.items():
                rates[name].append(count / contender())
        medians = {name: statistics.median(each) for name, each in rates.items()}
        for name, each in rates.items():
            print(f"  {name:<44}{medians[name]:>12,.0f} {unit}/s  ({min(each):,.0f} to {max(each):,.0f})")
        return medians

    @staticmethod
    def ratio(rates: Mapping[str, float], ours: str, peer: str) -> None:
        print(f"  {ours} / {peer}: {rates[ours] / rates[peer]:.2f}x")


def main() -> None:
    known = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef run(" in path.read_text())
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("names", nargs="*", metavar="NAME")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    if options.scale <= 0 or options.runs < 1:
        parser.error("--scale and --runs must be above 0")
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    print(f"{os.cpu_count()} cores; scale {options.scale:g}; median of {options.runs} (range)")
    for name in options.names or known:
        module = importlib.import_module(name)
        print(f"\n{name}: {(module.__doc__ or '').splitlines()[0]}", flush=True)
        with tempfile.TemporaryDirectory(prefix="ironwake-bench.", dir="/var/tmp") as directory:
            module.run(Bench(Path(directory), options.scale, options.runs))


if __name__ == "__main__":
    main()

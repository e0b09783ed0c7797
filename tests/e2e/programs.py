"""Running programs other than the ironwake under test."""

import functools
import os
import subprocess
from pathlib import Path

from harness import ROOT


def output_of(*command, env=None, **options):
    """The standard output of a command that must succeed. `env` is added to the environment."""
    __tracebackhide__ = True
    environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[0]} exited with {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


@functools.cache
def from_conda(path):
    """A file of the packages in scripts/lib/test.conda.txt."""
    return Path(output_of(ROOT / "scripts/conda").strip(), path)

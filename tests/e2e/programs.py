"""Running programs other than the ironwake under test."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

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
    """A file of the packages in scripts/lib/test.conda.txt. Skips the test where they cannot be installed."""
    if shutil.which("micromamba") is None:
        pytest.skip("micromamba is absent")
    return Path(output_of(ROOT / "scripts/conda").strip(), path)

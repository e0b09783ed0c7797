"""Each fuzz target survives its seeds, which include the inputs that once broke it."""

import os
import subprocess

import pytest

from harness import BINARY, CHECKED_ENVIRONMENT, PATIENCE_SECONDS, ROOT

SEEDS = ROOT / "tests/fuzz/seeds"


@pytest.mark.parametrize("target", sorted(folder.name for folder in SEEDS.iterdir()))
def test_a_target_survives_its_seeds(target):
    seeds = sorted(map(str, (SEEDS / target).iterdir()))
    done = subprocess.run(
        [BINARY.with_name(f"fuzz-{target}"), *seeds],
        env={**CHECKED_ENVIRONMENT, **os.environ},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == 0 and done.stdout.splitlines() == seeds, done.stderr[-4000:]

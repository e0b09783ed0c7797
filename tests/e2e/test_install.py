"""What a new user meets first: the installed binary and the demo."""

import os
import re
import subprocess

import harness
from harness import BINARY, ROOT, SANITIZER_REPORT


def test_the_installed_binary_replicates_the_installed_example(ironwake, tmp_path, sqlite, monkeypatch):
    prefix = tmp_path / "prefix"
    subprocess.run(["cmake", "--install", BINARY.parent, "--prefix", prefix], check=True, capture_output=True)
    assert os.readlink(prefix / "bin/ironwake-copyq") == "ironwake"
    monkeypatch.setattr(harness, "BINARY", prefix / "bin/ironwake")
    pipeline = prefix / "share/doc/ironwake/examples/bank/accounts.yaml"
    ironwake.env["TARGET"] = sqlite.url
    ironwake("simulate", pipeline, "--expected=expected")
    ironwake("run", pipeline, "--once")
    assert sqlite.count("accounts") > 0
    sqlite.assert_tables(tmp_path / "expected")


def test_the_demo_ends_with_tables_equal_to_the_source(tmp_path):
    # The demo works beside the binary.
    (tmp_path / "ironwake").symlink_to(BINARY)
    env = {**os.environ, "IRONWAKE": str(tmp_path / "ironwake")}
    done = subprocess.run([ROOT / "scripts/demo"], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not SANITIZER_REPORT.search(done.stdout)
    equal = re.findall(r"^(\w+) +[1-9]\d* rows, equal to the source$", done.stdout, re.MULTILINE)
    assert equal == ["accounts", "loans", "cards", "charges"]
    assert re.search(r"kind=change unit=(JOB00002\S+) .*\n.*kind=rollback unit=\1", done.stdout)

"""The image that scripts/image has built, run as its own user on a read-only root. Only that script runs this."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

import harness
from harness import ROOT
from secured import secured_servers
from workloads import Kubernetes, Workload

IMAGE = Path(os.environ["IMAGE_ROOT"])
CONFIG = json.loads(os.environ["IMAGE_CONFIG"])["OCIv1"]["config"]


@pytest.fixture
def start(ironwake, monkeypatch):
    """Does what a container engine would, in a mount namespace. The network is the host's."""
    monkeypatch.setattr(harness, "BINARY", "unshare")

    def in_image(workload, entrypoint=CONFIG["Entrypoint"]):
        given = {path: (Path(path), path == "/etc/hosts") for path in ("/dev/null", "/dev/urandom", "/etc/hosts")}
        steps = [["mount", "--bind", "-o", "ro", IMAGE, IMAGE]]
        for path, (source, read_only) in {**given, **workload.mounts}.items():
            point = IMAGE / path[1:]
            point.mkdir(parents=True, exist_ok=True) if source.is_dir() else point.touch()
            steps.append(["mount", "--bind", "-o", "ro" if read_only else "rw", source, point])
        variables = [*CONFIG["Env"], *(f"{name}={value}" for name, value in workload.env.items())]
        inside = ["env", "-i", "-C", CONFIG["WorkingDir"], *variables, *entrypoint, *workload.arguments]
        steps.append(["exec", "chroot", f"--userspec={CONFIG['User']}", IMAGE, *inside])
        return ironwake.start("--mount", "sh", "-ec", "\n".join(shlex.join(map(str, step)) for step in steps))

    return in_image


def shell(start, script, mounts=None, expect=0):
    return start(Workload([script], {}, mounts or {}), ["sh", "-ec"]).wait(expect)


def test_it_is_not_root_and_has_no_compiler(start):
    assert shell(start, "id -un; find /usr -perm /6000 -type f; ! command -v cc").stdout == "ironwake\n"
    assert "Read-only file system" in shell(start, "touch here", expect=1).stderr


def test_it_has_copyq_a_new_librdkafka_and_the_systems_certificates(start):
    version = shell(start, "test -s /etc/ssl/certs/ca-certificates.crt; copyq --version").stdout
    assert tuple(map(int, re.findall(r"\d+", version.split("librdkafka")[1]))) >= (2, 6, 1)


def test_the_kubernetes_workloads_replicate_with_tls_and_scram(start, tmp_path, tmp_path_factory):
    with secured_servers(tmp_path_factory.mktemp("secured")) as (kafka, postgres):
        Kubernetes(tmp_path, kafka, postgres).exercise(start)
        topic = f"{kafka.plain}/bank.cdc"
        changes = shell(start, f"ironwake dump {topic} | grep -c kind=change").stdout
        for codec in ("gzip", "snappy", "lz4", "zstd"):
            shell(start, f"copyq {topic} {topic}.{codec} --to-set=compression.type={codec}")
            assert shell(start, f"ironwake dump {topic}.{codec} | grep -c kind=change").stdout == changes


@pytest.mark.parametrize(
    ("codepage", "data", "text"), [("IBM-1141", "4A9FC1C2", "Ä€AB"), ("IBM-939", "0E45410F", "一")]
)
def test_it_reads_ebcdic(start, tmp_path, codepage, data, text):
    tmp_path.chmod(0o755)
    (tmp_path / "a.cpy").write_text("       01 R.\n          05 T PIC X(4).\n")
    (tmp_path / "a.dat").write_bytes(bytes.fromhex(data))
    command = f"ironwake decode --copybook /mnt/a.cpy --codepage {codepage} /mnt/a.dat"
    assert shell(start, command, {"/mnt": (tmp_path, True)}).json() == {"t": text}


def test_it_knows_time_zones(start):
    command = "ironwake layout list /mnt/accounts.yaml --set stats.time_zone="
    shell(start, command + "America/Toronto", {"/mnt": (ROOT / "examples/bank", True)})
    shell(start, command + "America/Nowhere", {"/mnt": (ROOT / "examples/bank", True)}, expect=2)

"""The ironwake containers that deploy/ describes, in a form that can be run without a container engine."""

import json
import re
import shutil
import urllib.request
from dataclasses import dataclass

import yaml

from harness import ROOT
from programs import from_conda, output_of
from secured import PASSWORD, free_ports

DEPLOY = ROOT / "deploy"
PIPELINE = "/etc/ironwake/bank.yaml"


@dataclass
class Workload:
    arguments: list
    env: dict
    mounts: dict  # a path in the container to the folder or file that is there, and whether it is read-only
    probes: tuple = ()


def rewrite(text, changes):
    """All at once, so that no change applies to another's result."""
    longest_first = sorted(changes, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), lambda found: str(changes[found[0]]), text)


def start_on_host(ironwake, workload, changes=None):
    """Runs it on a copy of its pipeline's folder, with each path in the container changed to the one mounted there."""
    own = ironwake.cwd / f"container-{len(list(ironwake.cwd.glob('container-*')))}"
    paths = {}
    for path, (source, _) in workload.mounts.items():
        paths[path] = own / path[1:] if path.startswith("/etc/") else source
        if path.startswith("/etc/"):
            paths[path].parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, paths[path])
    paths.pop("/tmp", None)
    changes = {**paths, **(changes or {})}
    pipeline = own / PIPELINE[1:]
    pipeline.write_text(rewrite(pipeline.read_text(), changes))
    return ironwake.start(*(rewrite(word, changes) for word in workload.arguments), env=workload.env)


def move_listener(workload):
    """To a free port on loopback, whose URL is returned."""
    [port] = free_ports(1)
    workload.arguments[workload.arguments.index("--listen=0.0.0.0:9464")] = f"--listen=127.0.0.1:{port}"
    return f"http://127.0.0.1:{port}"


def answers(url):
    try:
        with urllib.request.urlopen(url, timeout=30):
            return True
    except OSError:
        return False


def compose_services():
    compose = from_conda("bin/docker-compose")
    return json.loads(output_of(compose, "--file", DEPLOY / "compose.yaml", "config", "--format=json"))["services"]


def kubernetes_objects():
    folders = (DEPLOY / "kubernetes", DEPLOY / "kubernetes/recycle")
    built = (output_of(from_conda("bin/kustomize"), "build", folder) for folder in folders)
    return [each for text in built for each in yaml.safe_load_all(text)]


def pods_of(objects):
    specs = (each["spec"] for each in objects if each["kind"] in ("Deployment", "Job", "CronJob"))
    return [spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"] for spec in specs]


def secret_keys():
    """Those of the command that docs/deploy.md gives."""
    return re.findall(r"--from-file=(\S+)", (ROOT / "docs/deploy.md").read_text())


class Kubernetes:
    """The manifests' workloads by name, with their volumes in `folder` and pointed at the secured servers."""

    def __init__(self, folder, kafka, postgres):
        self.folder, self.target = folder, postgres.database("bank")
        objects = kubernetes_objects()
        authority = (kafka.folder / "ca.pem").read_text()
        known = {"user": "bank", "password": PASSWORD + "\n", "ca.pem": authority}
        self._fill("secret-ironwake", {key: known[key.split("-")[1]] for key in secret_keys()})
        addresses = {
            "kafka://kafka.data.svc:9093": kafka.login,
            "postgres.data.svc:5432": f"localhost:{postgres.port}",
        }
        for each in objects:
            if each["kind"] == "ConfigMap":
                files = {name: rewrite(text, addresses) for name, text in each["data"].items()}
                self._fill(f"configMap-{each['metadata']['name']}", files)
        self.workloads = {pod["containers"][0]["name"]: self._workload(pod) for pod in pods_of(objects)}

    def _fill(self, volume, files):
        (self.folder / volume).mkdir(exist_ok=True)
        (self.folder / volume).chmod(0o777)
        for name, text in files.items():
            (self.folder / volume / name).write_text(text)
        return self.folder / volume

    def _workload(self, pod):
        [container] = pod["containers"]
        sources = {}
        for volume in pod["volumes"]:
            [kind] = set(volume) - {"name"}
            name = next((value for key, value in volume[kind].items() if key.lower().endswith("name")), "empty")
            sources[volume["name"]] = self._fill(f"{kind}-{name}", {})
        return Workload(
            container["args"],
            {each["name"]: each["value"] for each in container["env"]},
            {each["mountPath"]: (sources[each["name"]], "readOnly" in each) for each in container["volumeMounts"]},
            tuple(probe["httpGet"]["path"] for key, probe in container.items() if key.endswith("Probe")),
        )

    def exercise(self, start):
        """`start` takes a workload and gives its process."""
        capture = self.workloads["capture"]
        logs, _ = capture.mounts["/mnt/logs"]
        simulate = ["simulate", PIPELINE, "--rows=200", "--changes=2000", "--expected=/mnt/logs/expected"]
        start(Workload(simulate, {}, {**capture.mounts, "/mnt/logs": (logs, False)})).wait()

        running = []
        for stage in (capture, self.workloads["apply"]):
            url = move_listener(stage)
            running.append(start(stage))
            assert len(stage.probes) == 3
            for path in stage.probes:
                running[-1].wait_until(lambda page=url + path: answers(page), path)
        running[-1].wait_until(lambda: self.target.has_tables(logs / "expected"), "the rows")
        assert self.target.count("accounts") > 0

        start(self.workloads["recycle"]).wait()
        start(self.workloads["stats"]).wait()
        assert "accounts" in (self.folder / "persistentVolumeClaim-ironwake-stats/stats.html").read_text()
        for process in running:
            assert all(json.loads(line) for line in process.stop().stderr.splitlines())
            assert "hunter2" not in process.stderr

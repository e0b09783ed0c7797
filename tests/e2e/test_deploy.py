"""deploy/: its files pass their validators, and their command lines work. test_security.py runs the Kubernetes pods."""

import configparser
import re
import shutil
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from harness import BINARY, ROOT
from programs import output_of
from workloads import (
    DEPLOY,
    Workload,
    answers,
    compose_services,
    kubernetes_objects,
    move_listener,
    pods_of,
    secret_keys,
    start_on_host,
)

pytestmark = pytest.mark.once
UNIT = DEPLOY / "systemd/ironwake@.service"


def test_compose_publishes_on_loopback_and_mounts_what_exists():
    services = compose_services()
    assert set(services) >= {"kafka", "postgres", "registry", "capture", "apply", "simulator", "prometheus", "grafana"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    mounted = [volume for service in services.values() for volume in service.get("volumes", [])]
    assert all(Path(each["source"]).exists() and each["read_only"] for each in mounted if each["type"] == "bind")
    build = services["simulator"]["build"]
    assert Path(build["context"], build["dockerfile"]) == DEPLOY / "Containerfile"


def compose_workload(service, volume):
    mounts = {
        each["target"]: (Path(each["source"]) if each["type"] == "bind" else volume, each.get("read_only", False))
        for each in service["volumes"]
    }
    return Workload(service["command"], service["environment"], mounts)


def test_composes_command_lines_replicate_the_simulators_traffic(ironwake, server_backend, registry, tmp_path):
    services = compose_services()
    name, target = server_backend.name, server_backend.target
    database = "postgresql://{POSTGRES_USER}:${{POSTGRES_PASSWORD}}@postgres:5432/{POSTGRES_DB}"
    broker = re.search("INSIDE://([^,]+)", services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"])[1]
    addresses = {
        f"kafka://{broker}": server_backend.queue,
        database.format(**services["postgres"]["environment"]): target.url,
        "http://registry:8080/apis/ccompat/v6": registry,
        "name: bank": f"name: {name}",
        "name=feed": f"name={name}-feed",
    }
    ours = {key: compose_workload(each, tmp_path) for key, each in services.items() if "ironwake" in each["image"]}
    ours["simulator"].arguments.append("--expected=expected")
    pages = {stage: move_listener(ours[stage]) + "/metrics" for stage in ("capture", "apply")}
    running = {key: start_on_host(ironwake, workload, addresses) for key, workload in ours.items()}

    for stage, page in pages.items():
        running[stage].wait_until(lambda page=page: answers(page), "the metrics")
    running["apply"].wait_until(lambda: target.count("accounts") > 1000, "the traffic after the first rows")
    running["events"].wait_until(lambda: answers(f"{registry}/subjects/{name}-feed.events.loans-value/versions/1"))
    running.pop("simulator").stop()
    running["apply"].wait_until(lambda: target.has_tables(tmp_path / "expected"), "the source's last rows")
    for process in running.values():
        process.stop()


def test_the_manifests_fit_kubernetes_and_kedas_schemas():
    from cloudcoil.models.keda import v1alpha1 as keda  # slow to load

    objects = kubernetes_objects()
    assert {each["kind"] for each in objects} >= {"Deployment", "Job", "CronJob", "ScaledObject"}
    for each in objects:
        if each["apiVersion"] == "keda.sh/v1alpha1":
            getattr(keda, each["kind"]).model_validate(each, extra="forbid")
        else:
            kubernetes_validate.validate(each, "1.33", strict=True)


def test_the_pods_are_confined_and_keda_watches_their_pipeline():
    objects = kubernetes_objects()
    pods = pods_of(objects)
    assert [pod["containers"][0]["name"] for pod in pods] == ["apply", "capture", "stats", "recycle"]
    for pod in pods:
        [container] = pod["containers"]
        assert pod["securityContext"]["runAsNonRoot"] and container["securityContext"]["readOnlyRootFilesystem"]
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert container["resources"]["limits"]["memory"]

    by_kind = {each["kind"]: each for each in objects}
    pipeline = yaml.safe_load(by_kind["ConfigMap"]["data"]["bank.yaml"])
    scaling = by_kind["ScaledObject"]["spec"]
    watched = scaling["triggers"][0]["metadata"]
    assert (watched["consumerGroup"], watched["topic"]) == (pipeline["name"], f"{pipeline['name']}.cdc")
    assert f"kafka://{watched['bootstrapServers']}" == pipeline["queue"]
    assert scaling["maxReplicaCount"] == pipeline["partitions"]
    assert {each["key"] for each in by_kind["TriggerAuthentication"]["spec"]["secretTargetRef"]} <= set(secret_keys())


def test_systemd_finds_nothing_wrong_with_the_unit(tmp_path):
    # It looks for the program where it would be installed.
    unit = tmp_path / "ironwake@bank.service"
    unit.write_text(UNIT.read_text().replace("ExecStart=ironwake", f'ExecStart="{BINARY}"'))
    assert output_of("sh", "-c", 'systemd-analyze verify --man=no --recursive-errors=no "$0" 2>&1', unit) == ""


@pytest.mark.parametrize("stages", [[None], ["capture", "apply"]], ids=["run", "apart"])
def test_the_units_command_lines_run_and_reload_a_pipeline(ironwake, sqlite, tmp_path, stages):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(UNIT.read_text().replace("/etc/ironwake", str(tmp_path)).replace("%i", "accounts"))
    service = unit["Service"]
    shutil.copytree(ROOT / "examples/bank", tmp_path, dirs_exist_ok=True)
    ironwake.env["TARGET"] = sqlite.url
    ironwake("simulate", "accounts.yaml", "--expected=expected")

    def start(stage):
        variables = dict(each.split("=") for each in service["Environment"].split())
        variables["STAGE"] = stage or variables["STAGE"]
        _, *arguments = output_of("sh", "-c", f"echo {service['ExecStart']}", env=variables).split()
        return ironwake.start(*arguments, cwd="/")

    running = [start(stage) for stage in stages]
    running[-1].wait_until(lambda: sqlite.has_tables(tmp_path / "expected"))
    for process in running:
        output_of("sh", "-c", service["ExecReload"], env={"MAINPID": process.pid})
        process.stop()

"""deploy/monitoring, with a real Prometheus."""

import json
import re
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from bank import BLANK, VsamBank
from harness import PATIENCE_SECONDS, ROOT, wait_until, write_yaml
from programs import output_of
from watching import Listening

MONITORING = ROOT / "deploy/monitoring"
RULES = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((MONITORING / "grafana/provisioning/dashboards/ironwake.json").read_text())
MANUAL = ROOT / "docs/monitoring.md"

pytestmark = pytest.mark.once


def program(name):
    return Path(output_of(ROOT / "scripts/prometheus").strip(), name)


def metrics_in(text):
    return set(re.findall(r"\bironwake_\w+", text))


def test_every_alert_is_tested_and_explained():
    output_of(program("promtool"), "check", "config", MONITORING / "prometheus.yml")
    output_of(program("promtool"), "test", "rules", MONITORING / "alerts_test.yml")
    for page in (MONITORING / "alerts_test.yml", MANUAL):
        assert set(re.findall(r"Ironwake[A-Z]\w+", page.read_text())) == {rule["alert"] for rule in RULES}


@contextmanager
def prometheus(folder, stages):
    """Runs it under our configuration, with fixed addresses and less waiting. Gives a function that calls its API."""
    settings = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["rule_files"] = [MONITORING / name for name in settings["rule_files"]]
    for job in settings["scrape_configs"]:
        [name] = job.pop("dns_sd_configs")[0]["names"]
        job["static_configs"] = [{"targets": ["{}:{}".format(*stages[name].address)]}]
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "{}:{}".format(*free.getsockname())
    command = [program("prometheus"), f"--config.file={write_yaml(folder / 'prometheus.yml', settings)}"]
    server = subprocess.Popen([*command, f"--web.listen-address={address}", f"--storage.tsdb.path={folder / 'data'}"])

    def call(path, **parameters):
        url = f"http://{address}/api/v1/{path}?{urlencode(parameters)}"
        with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE_SECONDS) as response:
            return json.load(response)["data"]

    def has_scraped():
        assert server.poll() is None
        with suppress(OSError):
            return len(call("query", query="sum_over_time(up[1h]) >= 2")["result"]) == len(stages)

    try:
        wait_until(has_scraped, "Prometheus")
        yield call
    finally:
        server.kill()
        server.wait()


def test_prometheus_scrapes_all_that_the_alerts_the_dashboard_and_the_manual_name(ironwake, server_backend, tmp_path):
    bank = VsamBank(ironwake, server_backend, partitions=2, on_invalid="exception")
    bank.insert((1, 1), (2, BLANK), (3, 1))
    stages = {command: Listening(bank, command).ready() for command in ("capture", "apply")}
    wait_until(lambda: stages["apply"].total("open_exceptions") and stages["capture"].total("capture_changes_total"))
    for stage in stages.values():
        output_of(program("promtool"), "check", "metrics", input=stage.request("/metrics")[1])

    panels = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    with prometheus(tmp_path, stages) as call:
        scraped = metrics_in(" ".join(call("label/__name__/values")))
        assert metrics_in(json.dumps([DASHBOARD, RULES]).replace("\\n", " ")) <= scraped
        assert metrics_in(MANUAL.read_text()) == scraped
        for query in panels:
            query = query.replace("$pipeline", server_backend.name).replace("$__rate_interval", "5m")
            assert call("query", query=query)["result"], query
        raised = [rule["alert"] for rule in RULES if call("query", query=rule["expr"])["result"]]
        assert raised == ["IronwakeExceptionsOpen"]
        assert [rule["name"] for rule in call("rules")["groups"][0]["rules"]] == [rule["alert"] for rule in RULES]

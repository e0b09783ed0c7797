"""Messages as JSON lines."""

import datetime

import pytest

from bank import BLANK, VsamBank
from harness import parse_jsonl


@pytest.mark.parametrize(
    ("options", "variable"), [(["--log-format", "json"], None), ([], "JSON\r"), (["--log-format=json"], "text")]
)
def test_every_line_is_json_down_to_the_final_error(ironwake, local_backend, options, variable):
    bank = VsamBank(ironwake, local_backend)
    bank.insert((1, BLANK))
    text = bank("run", "--once", expect=3).stderr
    entries = parse_jsonl(bank("run", "--once", *options, env={"IRONWAKE_LOG_FORMAT": variable}, expect=3).stderr)
    assert [entry["level"] for entry in entries] == ["info", "error"]
    assert all(datetime.datetime.fromisoformat(entry["time"]).tzinfo for entry in entries)
    error = entries[-1]
    lines = [f"ironwake: error: {error['message']}", *error["context"], f"hint: {error['hint']}"]
    assert text.endswith("\n  ".join(lines) + "\n")


def test_errors_of_usage_have_the_format_too(ironwake):
    [entry] = parse_jsonl(ironwake('no"such\ncommand\udcff', env={"IRONWAKE_LOG_FORMAT": "json"}, expect=2).stderr)
    assert entry["message"] == 'unknown command "no"such\ncommand\ufffd"'
    [entry] = parse_jsonl(ironwake("run", "--log-format", "json", "--onse", expect=2).stderr)
    assert "--onse" in entry["message"]


def test_an_unknown_format_is_refused(ironwake):
    assert "text or json" in ironwake("run", "p.yaml", "--log-format", "xml", expect=2).stderr
    assert "IRONWAKE_LOG_FORMAT" in ironwake("run", "p.yaml", env={"IRONWAKE_LOG_FORMAT": "xml"}, expect=2).stderr

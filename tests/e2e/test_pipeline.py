"""The pipeline file, as people save it."""

import pytest

from site_files import copybook

PIPELINE = """\
# Müller's accounts
name: bank
source:
  type: cics
  logs: [logs/*.log]
target: sqlite:bank.db
mappings:
  accounts:
    dataset: BANK.ACCTS
    copybook: a.cpy
    key: [ACCT-NO]
    fields:
      ACCT-WHO: {name: who}
"""

FORMS = {
    "windows": b"\xef\xbb\xbf" + PIPELINE.replace("\n", "\r\n").encode(),
    "utf-16": PIPELINE.encode("utf-16"),
    "tabs after colons": PIPELINE.replace(": ", ":\t").encode(),
    "no last line end": PIPELINE.rstrip().encode(),
    "other letter case": PIPELINE.replace("type: cics", "Type: CICS").replace("ACCT-", "acct_").encode(),
    "document marks": f"---\n{PIPELINE}...\n".encode(),
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/a.cpy").write_text(copybook("01 R. 05 ACCT-NO PIC 99. 05 ACCT-WHO PIC X."))
    return tmp_path / "site/bank.yaml"


@pytest.mark.parametrize("form", FORMS)
def test_reads_the_same_however_it_was_saved(ironwake, path, form):
    path.write_bytes(FORMS[form])
    fields = ironwake("layout", "list", path, "--json").jsonl()[1:]
    assert [(each["column"], each["key"]) for each in fields] == [("acct_no", True), ("who", False)]


def test_files_are_made_beside_the_pipeline(ironwake, path):
    path.write_text(PIPELINE)
    ironwake("run", "site/bank.yaml", "--once")
    assert {"bank.db", "bank.queue.db"} <= {each.name for each in path.parent.iterdir()}


@pytest.mark.parametrize(
    ("old", "new", "messages"),
    [
        ("dataset", "datset", ['bank.yaml:9: unknown setting "datset"', '"dataset"']),
        ("  type", "\ttype", ["bank.yaml:4", "tab"]),
        ("[ACCT-NO]", "[ACCT-N0]", ["bank.yaml:11", "Did you mean ACCT-NO?"]),
        ("a.cpy", "b.cpy", ["b.cpy", "No such file", "bank.yaml:8"]),
        ("name: bank", "name: bank\non_invalid: ignore", ["bank.yaml:3", "takes stop"]),
        (PIPELINE, "", ["not a pipeline file"]),
    ],
)
def test_a_mistake_exits_2_with_its_line_and_creates_nothing(ironwake, path, old, new, messages):
    path.write_text(PIPELINE.replace(old, new))
    stderr = ironwake("run", path, "--once", expect=2).stderr
    assert all(message in stderr for message in messages), stderr
    assert {each.name for each in path.parent.iterdir()} == {"a.cpy", "bank.yaml"}

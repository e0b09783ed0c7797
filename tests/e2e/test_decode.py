"""`decode`: its outputs, its sources of rules, and its failures."""

import csv
import io
from datetime import date, datetime
from decimal import Decimal

import fastavro
import pytest

from harness import write_yaml

COPYBOOK = """\
       01  PAYMENT.
           05  PAY-ID        PIC 9(4).
           05  NOTE          PIC X(12).
           05  AMOUNT        PIC S9(23)V99 COMP-3.
           05  DUE           PIC 9(8).
           05  PAID-AT       PIC X(14).
           05  1ST#RATE      COMP-1.
           05  TOKEN         POINTER.
           05  PARTS         PIC 9 OCCURS 2.
"""
DATES = ("--date", "DUE=%Y%m%d", "--date", "PAID-AT=%Y%m%d%H%M%S")


def payment(number=1, note="", cents=0, due="20260302"):
    amount = bytes.fromhex(f"{abs(cents):025}{'D' if cents < 0 else 'C'}")
    head, tail = f"{number:04}{note:12}", f"{due}19691231235959"
    return head.encode("cp037") + amount + tail.encode("cp037") + bytes.fromhex("41180000 00C0FFEE F1F2")


@pytest.fixture
def decode(ironwake, tmp_path):
    (tmp_path / "payment.cpy").write_text(COPYBOOK)
    return lambda *arguments, **options: ironwake("decode", "--copybook", "payment.cpy", *arguments, **options)


def test_json_keeps_every_digit(decode):
    assert decode(*DATES, stdin=payment(7, 'a"\\é', -(10**25) + 10)).stdout == (
        '{"pay_id":7,"note":"a\\"\\\\é","amount":-99999999999999999999999.90,"due":"2026-03-02",'
        '"paid_at":"1969-12-31T23:59:59.000000","1st#rate":1.5,"token":"00C0FFEE","parts":[1,2]}\n'
    )


def test_csv_keeps_text_as_it_is(decode):
    notes = ['a,"b"', "two\nlines", " lead", "=1+1", "", "\\."]
    data = b"".join(payment(note=note, due="00000000") for note in notes)
    text = decode(*DATES, "--format", "csv", stdin=data).stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["note"] for row in rows] == notes
    assert rows[0]["parts"] == "[1,2]"
    assert '\n1,"",0.00,,' in text
    assert ',"\'=1+1",-0.05,' in decode("--format", "spreadsheet", stdin=payment(note="=1+1", cents=-5)).stdout


def test_avro_keeps_logical_types(decode, tmp_path):
    amounts = [0, 127, 128, -128, -129, 10**25 - 1, 1 - 10**25] * 1000
    decode(*DATES, "--format", "avro", "-o", "out.avro", stdin=b"".join(payment(3, "é", cents) for cents in amounts))
    with (tmp_path / "out.avro").open("rb") as file:
        rows = list(fastavro.reader(file))
    assert [row.pop("amount") for row in rows] == [Decimal(cents).scaleb(-2) for cents in amounts]
    assert rows[-1] == {
        "pay_id": 3,
        "note": "é",
        "due": date(2026, 3, 2),
        "paid_at": datetime(1969, 12, 31, 23, 59, 59),
        "_1st_rate": 1.5,
        "token": b"\x00\xc0\xff\xee",
        "parts": "[1,2]",
    }
    assert list(fastavro.reader(io.BytesIO(decode("--format", "avro").stdout_bytes))) == []


def test_reads_files_in_turn_across_its_buffer(decode, tmp_path):
    records = [payment(number) for number in range(9999)]
    (tmp_path / "a.dat").write_bytes(b"".join((len(each) + 4).to_bytes(2, "big") + b"\0\0" + each for each in records))
    rows = decode("--recfm", "v", "--columns", "pay-id", "a.dat", "a.dat").jsonl()
    assert [row["pay_id"] for row in rows] == [*range(9999)] * 2


def test_stops_at_an_invalid_field_after_the_rows_before_it(decode):
    data = payment(1) + payment(2, due=" " * 8) + payment(3)
    stopped = decode(stdin=data, expect=3)
    assert [row["pay_id"] for row in stopped.jsonl()] == [1]
    for part in ("field DUE", "offset 29", "4040404040404040", "record 2", "{DUE: {if_invalid: set-null}}"):
        assert part in stopped.stderr
    mended = decode("--on-invalid", "set-null", stdin=data)
    assert [row["due"] for row in mended.jsonl()] == [20260302, None, 20260302]
    assert "set to null or zero: 1" in mended.stderr


def test_a_stream_that_ends_within_a_record_fails(decode):
    assert "1 records and 5 bytes over" in decode(stdin=payment() + payment()[:5], expect=3).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--codepage", "klingon"), 'unknown code page "klingon"'),
        (("--recfm", "U"), "unknown record format"),
        (("--format", "xml"), "unknown output format"),
        (("--record-length", "0"), "--record-length takes"),
        (("--columns", "AMUONT"), "Did you mean AMOUNT?"),
        (("--rdw", "exclusive"), "needs --recfm V"),
        (("-o", "payment.cpy"), "would overwrite an input"),
        (("--pipeline", "p.yaml"), "the mapping's"),
        (("absent.dat",), 'could not open data file "absent.dat"'),
    ],
)
def test_wrong_usage_names_its_cause(decode, arguments, cause):
    assert cause in decode(*arguments, expect=2).stderr


def test_a_full_disk_fails(decode):
    assert "could not write" in decode("-o", "/dev/full", stdin=payment(), expect=1).stderr


SAVED_AS = {
    "windows": lambda text: ("\ufeff" + text.replace("\n", "\r\n") + "\x1a").encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "lower case": lambda text: text.lower().encode(),
    "unindented": lambda text: "\n".join(line.strip() for line in text.splitlines()).encode(),
    "latin-1 comment": lambda text: ("      * Größe\n" + text).encode("latin-1"),
    "numbered": lambda text: "".join(f"{7:06}{line[6:]:66}PAY{7:05}\n" for line in text.splitlines()).encode(),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_copybook_reads_the_same_however_it_was_saved(decode, tmp_path, how):
    clean = decode(stdin=payment()).stdout
    (tmp_path / "payment.cpy").write_bytes(SAVED_AS[how](COPYBOOK))
    assert decode(stdin=payment()).stdout == clean


@pytest.mark.parametrize(("encoding", "cause"), [("utf-16", "UTF-16"), ("cp037", "EBCDIC")])
def test_a_copybook_in_another_encoding_says_so(decode, tmp_path, encoding, cause):
    (tmp_path / "payment.cpy").write_text(COPYBOOK, encoding=encoding)
    assert cause in decode(expect=2).stderr


def test_copy_brings_in_members_with_replacements(decode, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/Part.cpy").write_text("10 :P:-NO PIC 9(SIZE).\nCOPY 'inner' REPLACING LEADING ==X-== BY ==Y-==.")
    (tmp_path / "lib/INNER").write_text("       10 X-CODE PIC X.")
    (tmp_path / "payment.cpy").write_text(
        "       01 R. 05 A.\n"
        "       COPY PART REPLACING ==:P:== BY ==OLD== SIZE BY 2.\n"
        "       05 B. COPY PART OF SYSLIB SUPPRESS REPLACING ==:P:== BY ==NEW==\n"
        "           ==9(SIZE)== BY ==X== Y-CODE BY FILLER.\n"
    )
    assert decode("-I", "lib", stdin="42ABC".encode("cp037")).json() == {"old_no": 42, "y_code": "A", "new_no": "B"}
    assert "payment.cpy:2:13: cannot find copybook PART" in decode(expect=2).stderr


@pytest.mark.parametrize("line", ["       ++INCLUDE REST", "-INC REST", "       EXEC SQL INCLUDE REST END-EXEC."])
def test_other_ways_to_include(decode, tmp_path, line):
    (tmp_path / "rest.cpy").write_text("       05 B PIC X.")
    (tmp_path / "payment.cpy").write_text(f"       05 A PIC X.\n{line}\n       05 C PIC X.")
    assert decode(stdin="PQR".encode("cp037")).json() == {"a": "P", "b": "Q", "c": "R"}


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"payment": "COPY M0.", "m0": "COPY M1.", "m1": "COPY M0."}, "in a cycle"),
        ({"payment": "COPY M0."} | {f"m{n}": f"COPY M{n + 1}." for n in range(20)}, "deeper than the limit of 16"),
        ({"payment": "COPY M0.", "m9": ""} | {f"m{n}": f"COPY M{n + 1}.\n" * 9 for n in range(9)}, "limit of 8 MiB"),
    ],
)
def test_copy_is_bounded(decode, tmp_path, members, cause):
    for name, text in members.items():
        (tmp_path / f"{name}.cpy").write_text(text)
    assert cause in decode(expect=2).stderr


def test_takes_a_mappings_rules(ironwake, tmp_path):
    (tmp_path / "payment.cpy").write_text(COPYBOOK)
    mapping = {
        "dataset": "PAYMENTS",
        "copybook": "payment.cpy",
        "key": ["PAY-ID"],
        "columns": ["PAY-ID", "NOTE", "DUE"],
        "where": {"PAY-ID": [1, 3]},
        "fields": {"NOTE": {"redact": True}, "DUE": {"date": "%Y%m%d", "name": "due_on", "if_invalid": "set-null"}},
    }
    source = {"type": "cics", "logs": ["*.log"]}
    write_yaml(
        tmp_path / "p.yaml", {"name": "p", "source": source, "target": "sqlite:t.db", "mappings": {"m": mapping}}
    )
    data = payment(1, "secret") + payment(2) + payment(3, due="20260230")
    assert ironwake("decode", "--pipeline", "p.yaml", "--mapping", "m", stdin=data).jsonl() == [
        {"pay_id": 1, "note": None, "due_on": "2026-03-02"},
        {"pay_id": 3, "note": None, "due_on": None},
    ]
    assert "Name one of: m" in ironwake("decode", "--pipeline", "p.yaml", "--mapping", "other", expect=2).stderr


def test_a_last_table_whose_count_the_program_keeps(ironwake):
    entries = ("01 R", "05 A PIC X", "05 T PIC 99 OCCURS 0 TO 3 DEPENDING ON WS-COUNT")
    (ironwake.cwd / "r.cpy").write_text("".join(f"       {entry}.\n" for entry in entries))
    decode = ("decode", "--copybook", "r.cpy")
    data = b"".join(
        bytes([0, len(each) + 4, 0, 0]) + each.encode("cp037") for each in ("A", "B0102", "C010203", "D011")
    )
    done = ironwake(*decode, "--recfm", "V", stdin=data, expect=3)
    assert [row["t"] for row in done.jsonl()] == [[], [1, 2], [1, 2, 3]]
    assert "cut short" in done.stderr
    full = "C010203".encode("cp037")
    assert "r.cpy:3:8: T depends on a count" in ironwake(*decode, stdin=full, expect=2).stderr
    assert ironwake(*decode, "--full-tables", stdin=full).jsonl() == [{"a": "C", "t": [1, 2, 3]}]

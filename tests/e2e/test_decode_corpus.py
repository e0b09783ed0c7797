"""`decode` on public record files, against results that come from elsewhere."""

import re
from collections import Counter
from decimal import Decimal

import pytest

from harness import parse_json, read_jsonl, shared

CARDDEMO = shared("corpus/carddemo")
COBRIX = shared("corpus/cobrix")


def carddemo(ironwake, copybook, name, *options):
    path = CARDDEMO / f"ebcdic/AWS.M2.CARDDEMO.{name}"
    return ironwake("decode", "--copybook", CARDDEMO / f"copybooks/{copybook}.cpy", *options, path).jsonl()


def plainly_decoded(copybook, line):
    """A twin's line, cut up by the pictures alone."""
    row = {}
    source = (CARDDEMO / f"copybooks/{copybook}.cpy").read_text()
    for name, signed, kind, size, cents in re.findall(r"\d\d +(\S+) +PIC +(S?)([X9])\((\d+)\)(V99)?", source):
        width = int(size) + 2 * bool(cents)
        text, line = line[:width], line[width:]
        value = text.rstrip()
        if signed:
            punch = "{ABCDEFGHI}JKLMNOPQR".index(text[-1])
            value = Decimal(f"{'-' * (punch > 9)}{text[:-1]}{punch % 10}") / 100
        if name != "FILLER":
            row[name.lower().replace("-", "_")] = int(text) if kind == "9" and not signed else value
    return row


TWINS = [
    ("ACCTDATA", "CVACT01Y", "acctdata", 50, {48: {"acct_addr_zip": "ZEROAPR"}}),
    ("ACCDATA", "CVACT01Y", "acctdata", 50, {48: {"acct_addr_zip": "ZEROAPR"}}),
    ("CARDDATA", "CVACT02Y", "carddata", 50, {}),
    ("CARDXREF", "CVACT03Y", "cardxref", 50, {}),
    ("CUSTDATA", "CVCUS01Y", "custdata", 50, {}),
    ("TCATBALF", "CVTRA01Y", "tcatbal", 50, {}),
    ("DISCGRP", "CVTRA02Y", "discgrp", 51, {33: {"dis_int_rate": 15}}),
    ("TRANTYPE", "CVTRA03Y", "trantype", 7, {}),
    ("TRANCATG", "CVTRA04Y", "trancatg", 18, {}),
    ("DALYTRAN", "CVTRA05Y", "dailytran", 300, {}),
    ("DALYTRAN", "CVTRA06Y", "dailytran", 300, {}),
]


@pytest.mark.parametrize(("name", "copybook", "twin", "count", "differences"), TWINS)
def test_carddemo_matches_its_twin(ironwake, name, copybook, twin, count, differences):
    twin = CARDDEMO / f"ascii/{twin}.txt"
    expected = [plainly_decoded(copybook, line) for line in twin.read_text().splitlines()]
    assert len(expected) == count
    layout = ("--copybook", CARDDEMO / f"copybooks/{copybook}.cpy")
    assert ironwake("decode", *layout, "--codepage", "ASCII", "--recfm", "lines", twin).jsonl() == expected
    assert "text mode" in ironwake("decode", *layout, twin, expect=3).stderr
    assert carddemo(ironwake, copybook, f"{name}.PS") == [
        row | differences.get(index, {}) for index, row in enumerate(expected)
    ]


def test_carddemo_control_totals(ironwake):
    assert sum(row["acct_curr_bal"] for row in carddemo(ironwake, "CVACT01Y", "ACCTDATA.PS")) == Decimal("12269.00")
    amounts = [row["dalytran_amt"] for row in carddemo(ironwake, "CVTRA06Y", "DALYTRAN.PS")]
    assert (sum(amounts), sum(amount < 0 for amount in amounts)) == (Decimal("104801.54"), 50)


def test_carddemo_priming_record_has_no_numbers(ironwake):
    (row,) = carddemo(ironwake, "CVTRA05Y", "DALYTRAN.PS.INIT", "--on-invalid", "set-null")
    assert [name for name, value in row.items() if value != ""] == ["tran_cat_cd", "tran_amt", "tran_merchant_id"]
    assert row["tran_amt"] is None


def test_carddemo_export_has_five_record_types(ironwake):
    branches = {"C": "CUSTOMER", "A": "ACCOUNT", "X": "CARD-XREF", "T": "TRANSACTION", "D": "CARD"}
    tests = [f"--when=EXPORT-{branch}-DATA:EXPORT-REC-TYPE={kind}" for kind, branch in branches.items()]
    rows = carddemo(ironwake, "CVEXPORT", "EXPORT.DATA.PS", *tests)
    assert Counter(row["export_rec_type"] for row in rows) == {"C": 50, "A": 50, "X": 50, "T": 300, "D": 50}
    assert [row["export_sequence_num"] for row in rows] == [*range(1, 451), *range(460, 510)]

    def packed(raw):
        return Decimal(raw.hex()[:-1]) / (-100 if raw.hex().endswith("d") else 100)

    data = (CARDDEMO / "ebcdic/AWS.M2.CARDDEMO.EXPORT.DATA.PS").read_bytes()
    for index, row in enumerate(rows):
        body = data[500 * index + 40 : 500 * index + 500]
        lines = [{"exp_cust_addr_line": body[at : at + 50].decode("cp037").rstrip(" \0")} for at in (79, 129, 179)]
        kind = row["export_rec_type"]
        assert row["export_record_data"] is None
        assert row["exp_cust_addr_lines"] == (lines if kind == "C" else None)
        assert row["exp_acct_curr_bal"] == (packed(body[12:19]) if kind == "A" else None)
        assert row["exp_tran_amt"] == (packed(body[132:138]) if kind == "T" else None)
        assert row["exp_xref_acct_id"] == (int.from_bytes(body[25:33], "big") if kind == "X" else None)
        assert row["exp_card_cvv_cd"] == (int.from_bytes(body[24:26], "big") if kind == "D" else None)


def test_carddemo_ims_segments(ironwake, tmp_path):
    data = (CARDDEMO / "ims/AWS.M2.CARDDEMO.IMSDATA.DBPAUTP0.dat").read_bytes()
    segments = {0: b"", 1: b"", 2: b""}
    while data:
        segments[data[4]] += data[39 : 39 + int.from_bytes(data[8:10], "big")] if data[4] else b""
        data = data[int.from_bytes(data[:2], "big") :]
    details = ironwake("decode", "--copybook", CARDDEMO / "ims/CIPAUDTY.cpy", stdin=segments[2]).jsonl()
    assert (len(details), sum(row["pa_transaction_amt"] for row in details)) == (202, Decimal("1838.30"))
    roots = ironwake("decode", "--copybook", CARDDEMO / "ims/CIPAUSMY.cpy", stdin=segments[1], expect=3)
    assert len(roots.jsonl()) == 21
    assert "PA-ACCT-ID" in roots.stderr and "record 22" in roots.stderr


def cobrix(ironwake, case, *options, data=None):
    folder = COBRIX / case
    (copybook,) = folder.glob("*.cob")
    (path,) = folder.glob(data) if data else [*folder.glob("*.dat"), *folder.glob("*.bin")]
    return ironwake("decode", "--copybook", copybook, *options, path).jsonl()


def shown(value):
    """Cobrix trims both ends of text, and by default blanks or removes control characters."""
    if isinstance(value, list):
        return [flattened(entry) for entry in value]
    return re.sub("[\0-\x20\x7f-\xa0\u2400]", "", value) if isinstance(value, str) else value


def flattened(row):
    """Without groups, generated members, nulls and empty text."""
    flat = {}
    for name, value in row.items():
        if isinstance(value, dict):
            flat |= flattened(value)
        elif not re.match("File_Id|Record_|Seg_Id|FILLER", name) and shown(value) not in (None, ""):
            flat[name.lower()] = shown(value)
    return flat


def assert_starts_with(rows, expected, total, differing=()):
    assert len(rows) == total and expected
    for index, wanted in enumerate(expected):
        ours, theirs = (
            {name: value for name, value in flattened(row).items() if name not in differing}
            for row in (rows[index], wanted)
        )
        assert ours == theirs, f"row {index}"


LENIENT = ("--on-invalid", "set-null")
LITTLE_ENDIAN = ("--recfm", "V", "--rdw", "little-endian,exclusive")


def test_cobrix_occurs_depending_on(ironwake):
    columns = "RECORD,COMPANY-ID-NUM,COMPANY-ID-STR,ACCOUNT-TYPE-N,ACCOUNT-TYPE-X"
    assert_starts_with(cobrix(ironwake, "test1", "--columns", columns), read_jsonl(COBRIX / "test1/test1.txt"), 10)


def test_cobrix_text_is_trimmed_on_the_right(ironwake):
    expected = read_jsonl(COBRIX / "test3/test3_trim_right.txt")
    rows = cobrix(ironwake, "test3")
    assert len(rows) == 1000
    assert rows[:60] == [{name.lower(): value for name, value in row.items()} for row in expected]


@pytest.mark.parametrize(("name", "trim"), [("test3", str.lstrip), ("test3_trim_none", str)])
def test_cobrix_other_trimming_differs_only_in_spaces_at_the_ends(ironwake, name, trim):
    def with_text(row, change):
        return {key.lower(): change(value) if isinstance(value, str) else value for key, value in row.items()}

    expected = [with_text(row, str.rstrip) for row in read_jsonl(COBRIX / f"test3/{name}.txt")]
    assert [with_text(row, trim) for row in cobrix(ironwake, "test3")[:60]] == expected


@pytest.mark.parametrize(
    ("case", "expected", "data", "options"),
    [
        ("test4", "test4", "*SEP30*", (*LITTLE_ENDIAN, "--codepage", "ASCII")),
        ("test5", "test5", "*SEP30*", LITTLE_ENDIAN),
        ("test5", "test5b", "*FEB02*", ("--recfm", "V", "--rdw", "exclusive")),
    ],
)
def test_cobrix_two_record_types(ironwake, case, expected, data, options):
    tests = ("--when=CONTACTS:SEGMENT-ID=P", "--when=TAXPAYER-NUM:TAXPAYER-TYPE=N")
    rows = cobrix(ironwake, case, *options, *tests, data=data)
    wanted = read_jsonl(COBRIX / f"{case}/{expected}.txt")
    for row in wanted:
        taxpayer = row["STATIC_DETAILS"]["TAXPAYER"]
        taxpayer.pop("TAXPAYER_STR" if taxpayer.get("TAXPAYER_TYPE") == "N" else "TAXPAYER_NUM", None)
        del row["CONTACTS" if row["SEGMENT_ID"] == "C" else "STATIC_DETAILS"]
    assert_starts_with(rows, wanted, 1000)


def test_cobrix_every_numeric_usage(ironwake):
    rows = cobrix(ironwake, "test6", *LENIENT)
    expected = read_jsonl(COBRIX / "test6/test6.txt")
    ieee_floats = {"float_01", "double_01"}
    not_cobol = {f"num_str_edec0{number}" for number in range(3, 7)}
    assert_starts_with(rows, expected, 100, ieee_floats | not_cobol)


@pytest.mark.parametrize("expected", ["test7", "test7a", "test7c"])
def test_cobrix_fillers_and_a_longer_redefinition(ironwake, expected):
    rows = cobrix(ironwake, "test7", "--columns", "RECORD,COMPANY_NAME,STR1,STR2,ADDRESS,STR4,CONTACT_PERSON")
    ours = [flattened(row) for row in rows]
    wanted = parse_json((COBRIX / f"test7/{expected}.txt").read_text())
    assert [row["AMOUNT"] for row in wanted] == sorted(row["amount"] for row in rows)[:100]
    for theirs in map(flattened, wanted):
        in_filler_groups = {"str1", "str2", "str4"} - theirs.keys()
        assert theirs in [{name: row[name] for name in row.keys() - in_filler_groups} for row in ours]


@pytest.mark.parametrize(
    ("case", "expected", "codepage"),
    [
        ("test8", "test8_printable", "037"),
        ("test8", "test8_non_printable", "037"),
        ("test9", "test9_cp037", "037"),
        ("test9", "test9_cp037_ext", "037"),
        ("test9", "test9_cp273", "273"),
        ("test9", "test9_cp500", "500"),
        ("test9", "test9_cp1140", "1140"),
    ],
)
def test_cobrix_printable_characters(ironwake, case, expected, codepage):
    rows = cobrix(ironwake, case, "--codepage", codepage)
    assert_starts_with(rows, read_jsonl(COBRIX / f"{case}/{expected}.txt"), 1000)


def test_cobrix_header_and_footer(ironwake):
    rows = cobrix(ironwake, "test13a", "--skip-header", 10, "--skip-footer", 12)
    rows.sort(key=lambda row: (row["company_id"], row["amount"]))
    assert_starts_with(rows, read_jsonl(COBRIX / "test13a/test13a.txt"), 50)


def test_cobrix_seven_record_types(ironwake):
    """Offices have short numbers that are padded with low-values, which COBOL would not take."""
    counts = {"COMPANY": 50, "DEPT": 98, "EMPLOYEE": 304, "OFFICE": 144, "CUSTOMER": 95, "CONTACT": 93, "CONTRACT": 167}
    expected = read_jsonl(COBRIX / "test17/test17a.txt")
    for number, (branch, count) in enumerate(counts.items(), 1):
        options = (f"--where=SEGMENT-ID={number}", f"--columns={branch}", "--trim=FLOOR,ROOM-NUMBER")
        rows = cobrix(ironwake, "test17", *LITTLE_ENDIAN, *options)
        assert_starts_with(rows, [row[branch] for row in expected if branch in row], count)


def test_cobrix_invalid_numbers(ironwake):
    rows = cobrix(ironwake, "test19", *LENIENT, "--trim=WS-AMOUNT-FRACTION2")
    expected = read_jsonl(COBRIX / "test19/test19.txt")
    assert expected[5].pop("WS_AMOUNT_FRACTION") == 0
    assert_starts_with(rows, expected, 7)


def test_cobrix_records_measured_by_their_counts(ironwake):
    rows = cobrix(ironwake, "test21", "--codepage", "ASCII", "--recfm", "unframed")
    assert_starts_with(rows, read_jsonl(COBRIX / "test21/test21.txt"), 5)

"""Unload files for the tests of load, verify, diff and unload."""

import struct

from bank import account, charge
from harness import shared, write_yaml
from logbuilder import blocked, described, text

FRAMINGS = {
    "F": b"".join,
    "V": lambda records: b"".join(map(described, records)),
    "VB": lambda records: blocked(map(described, records), size=100),
}


def save(bank, name, content):
    (bank.folder / name).write_bytes(content)
    return name


def repro(bank, accounts, name="a.ps", recfm="F"):
    """Each account is the arguments of `account`, or a record."""
    records = [each if isinstance(each, bytes) else account(*each) for each in accounts]
    return save(bank, name, FRAMINGS[recfm](records))


def hd_records(segments, types=("ACCOUNT", "CHARGE"), miscount=0):
    """`segments` are (name, data). The result has the header and the trailer, and each record its RDW."""

    def totals(flags, counts):
        entries = b"".join(
            text(name, 8) + bytes(24) + struct.pack(">IBBH", count, code, min(code, 2), 0)
            for code, (name, count) in enumerate(zip(types, counts, strict=True), 1)
        )
        return described(struct.pack(">BBH", 0, flags, len(entries)) + entries)

    def segment(name, data):
        record = struct.pack(">BBHH", types.index(name) + 1, 0x80, 35, len(data)) + text(name, 8) + bytes(21) + data
        return described(record + bytes(len(record) % 2))

    counts = [sum(name == kind for name, _ in segments) + miscount for kind in types]
    return [totals(0x80, [0] * len(types)), *(segment(*each) for each in segments), totals(0x98, counts)]


def family_segments(families):
    """`families` maps the arguments of `account` to a list of those of `charge`."""
    return [
        segment
        for root, charges in families.items()
        for segment in (("ACCOUNT", account(*root)), *(("CHARGE", charge(*each)) for each in charges))
    ]


def hd_unload(bank, families, name="a.hd"):
    return save(bank, name, b"".join(hd_records(family_segments(families))))


def rewrite_dbd(bank, old, new):
    path = bank.folder / "bank.dbd"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def keyed_by_address(bank, organization):
    del bank.mappings["accounts"]["key"]
    bank.mappings["accounts"]["organization"] = organization


def work_folder(bank):
    return bank.folder / f"{bank.backend.name}.jobs"


def carddemo_pipeline(folder, kind, mappings, **settings):
    """It takes $NAME, $QUEUE and $TARGET, and has no logs."""
    common = {"name": "${NAME}", "queue": "${QUEUE}", "target": "${TARGET}", "source": {"type": kind, "logs": []}}
    return write_yaml(folder / "carddemo.yaml", {**common, "mappings": mappings, **settings})


def carddemo_ims(folder, **settings):
    """A pipeline, and the real HD unload."""
    ims = shared("corpus/carddemo/ims")
    mappings = {
        "summaries": {"dbd": ims / "DBPAUTP0.dbd", "segment": "PAUTSUM0", "copybook": ims / "CIPAUSMY.cpy"},
        "details": {"dbd": ims / "DBPAUTP0.dbd", "segment": "PAUTDTL1", "copybook": ims / "CIPAUDTY.cpy"},
    }
    return carddemo_pipeline(folder, "ims", mappings, **settings), ims / "AWS.M2.CARDDEMO.IMSDATA.DBPAUTP0.dat"


def carddemo_vsam(folder, **settings):
    """A pipeline, and each of its mappings' real unload with its count of records."""
    corpus = shared("corpus/carddemo")
    files = {
        "accounts": ("ACCTDATA", "CVACT01Y", "ACCT-ID", 50),
        "cards": ("CARDDATA", "CVACT02Y", "CARD-NUM", 50),
        "xrefs": ("CARDXREF", "CVACT03Y", "XREF-CARD-NUM", 50),
        "customers": ("CUSTDATA", "CVCUS01Y", "CUST-ID", 50),
        "balances": ("TCATBALF", "CVTRA01Y", "TRAN-CAT-KEY", 50),
        "rates": ("DISCGRP", "CVTRA02Y", "DIS-GROUP-KEY", 51),
        "types": ("TRANTYPE", "CVTRA03Y", "TRAN-TYPE", 7),
        "categories": ("TRANCATG", "CVTRA04Y", "TRAN-CAT-KEY", 18),
        "daily": ("DALYTRAN", "CVTRA06Y", "DALYTRAN-ID", 300),
    }
    mappings = {
        name: {"dataset": f"CARDDEMO.{file}", "copybook": corpus / f"copybooks/{book}.cpy", "key": [key]}
        for name, (file, book, key, _) in files.items()
    }
    unloads = {name: (corpus / f"ebcdic/AWS.M2.CARDDEMO.{each[0]}.PS", each[3]) for name, each in files.items()}
    return carddemo_pipeline(folder, "cics", mappings, **settings), unloads

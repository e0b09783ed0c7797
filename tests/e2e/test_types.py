"""Values at the edges of each type reach both targets exactly, one row at a time and in bulk."""

from decimal import Decimal

import pytest

from bank import VsamBank
from logbuilder import packed, text

COPYBOOK = """\
       01  EDGES.
           05  ACCT-ID   PIC 9(6).
           05  HUGE      PIC S9(31) COMP-3.
           05  FINE      PIC SV9(31) COMP-3.
           05  RATE      PIC S9(10)V9(5) COMP-3.
           05  SMALL     PIC S9(4) COMP.
           05  SERIAL    PIC 9(11) COMP.
           05  MONEY     PIC S9(10)V99 COMP.
           05  OPENED    PIC X(8).
           05  STAMP     PIC X(14).
           05  TAGS      PIC X OCCURS 2.
"""
NINES = 10**31 - 1
CASES = [
    (NINES, -NINES, 10**15 - 1, 32767, 2**64 - 1, 2**63 - 1, "18991231", "19691231235959", '"\\'),
    (-NINES, 1, -1, -32768, 99999999999, -999999999999, "99991231", "20000101000000", "é "),
    (0, 0, 0, 0, 0, 0, "20000101", "20260302010203", "  "),
    (10**28, 10**27, 100000, 1, 2**63, 10000, "19700101", "19700101000000", "ab"),
]


def record(number, huge, fine, rate, small, serial, money, opened, stamp, tags):
    binary = small.to_bytes(2, "big", signed=True) + serial.to_bytes(8, "big") + money.to_bytes(8, "big", signed=True)
    return (
        text(f"{number:06d}")
        + packed(huge, 16)
        + packed(fine, 16)
        + packed(rate, 8)
        + binary
        + text(opened + stamp + tags)
    )


def row(number, huge, fine, rate, small, serial, money, opened, stamp, tags):
    return {
        "acct_id": number,
        "huge": huge,
        "fine": Decimal(f"{fine}e-31"),
        "rate": Decimal(f"{rate}e-5"),
        "small": small,
        "serial": serial,
        "money": Decimal(f"{money}e-2"),
        "opened": f"{opened[:4]}-{opened[4:6]}-{opened[6:]}",
        "stamp": "{}{}-{}-{}T{}:{}:{}.000000".format(*(stamp[at : at + 2] for at in range(0, 14, 2))),
        "tags": [tag.strip() for tag in tags],
    }


@pytest.mark.parametrize("count", [4, 2000])
def test_every_value_arrives_exactly(ironwake, backend, count):
    bank = VsamBank(ironwake, backend, compare_before=True)
    (bank.folder / "account.cpy").write_text(COPYBOOK)
    bank.mappings["accounts"]["fields"] = {"OPENED": {"date": "%Y%m%d"}, "STAMP": {"date": "%Y%m%d%H%M%S"}}
    for turn in (0, 1):
        for number in range(count):
            before = record(number, *CASES[(number + turn - 1) % 4]) if turn else None
            after = record(number, *CASES[(number + turn) % 4])
            bank.region.update(7, bank.file, before, after) if turn else bank.region.insert(7, bank.file, after)
        bank.region.commit(7)
        bank.run()
        rows = [row(number, *CASES[(number + turn) % 4]) for number in range(count)]
        bank.target.assert_rows("accounts", rows)


def test_sqlite_has_a_binary_field_as_a_number_while_it_fits(ironwake, local_backend):
    bank = VsamBank(ironwake, local_backend)
    (bank.folder / "account.cpy").write_text(COPYBOOK)
    for number in (0, 1):
        bank.region.insert(7, bank.file, record(number, *CASES[number]))
    bank.region.commit(7)
    bank.run()
    kinds = bank.target.query("SELECT typeof(serial) || ' ' || typeof(money) AS kinds FROM accounts ORDER BY acct_id")
    assert [each["kinds"] for each in kinds] == ["text text", "integer real"]

"""Mappings and their rules, from a log to a table."""

from decimal import Decimal

import pytest

from harness import ROOT
from logbuilder import packed, text
from site_files import Site

ACCOUNT = "01 R. 05 NO PIC 99. 05 KIND PIC X. 05 BAL PIC S9(3)V99 COMP-3. 05 OPENED PIC 9(7). 05 CARD PIC X(16)."
CARD = "4111222233334444"
SHOP = ROOT / "tests/fuzz/seeds/dbd/shop.dbd"


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, ironwake):
    database = request.getfixturevalue(request.param)
    ironwake.env["TARGET"] = database.url
    return database


def account(number, kind="A", balance=150, opened="2026061"):
    return (
        text(f"{number:02}{kind}") + (packed(balance, 3) if balance is not None else text("", 3)) + text(opened + CARD)
    )


def accounts_site(ironwake, files=None, key=(0, 2), kind="ksds", **mappings):
    common = {"dataset": "BANK.ACCTS", "copybook": "a.cpy", "key": ["NO"]}
    mappings = {name: {**common, **settings} for name, settings in mappings.items()}
    site = Site(ironwake, "cics", mappings, {"a.cpy": ACCOUNT, **(files or {})})
    region = site.log.region()
    return site, region, region.open("ACCTS", "BANK.ACCTS", key=key, kind=kind)


def test_a_rule_mends_the_record_that_stopped_the_run(ironwake, target):
    rules = {"OPENED": {"date": "%Y%j", "name": "day"}, "KIND": {"bytes": True}, "CARD": {"drop": True}}
    site, region, file = accounts_site(ironwake, t={"fields": rules})
    region.insert(1, file, account(1))
    region.insert(1, file, account(2, balance=None, opened="0000000"))
    region.commit(1)
    assert "BAL: {if_invalid: set-null}" in site.run(expect=3).stderr

    site.settings["mappings"]["t"]["fields"]["bal"] = {"if_invalid": "set-null"}
    site.run()
    target.assert_rows(
        "t",
        [
            {"no": 1, "kind": b"\xc1", "bal": Decimal("1.50"), "day": "2026-03-02"},
            {"no": 2, "kind": b"\xc1", "bal": None, "day": None},
        ],
    )
    assert site("status", "--json").json()["mappings"]["t"]["mended"] == 1


def test_a_record_moves_between_the_tables_of_one_data_set(ironwake, target):
    site, region, file = accounts_site(
        ironwake,
        active={"where": {"KIND": ["A", "B"]}, "columns": ["KIND"]},
        closed={"where": {"KIND": "C"}, "columns": ["BAL"]},
    )
    for number, kind in enumerate("ABCZAC"):
        region.insert(1, file, account(number, kind))
    region.commit(1)
    site.run()
    region.update(2, file, account(0, "A"), account(0, "C"))
    region.update(2, file, None, account(2, "B"))
    region.update(2, file, account(1, "B"), account(1, "Z"))
    region.delete(2, file, account(4), with_image=False)
    region.delete(2, file, account(3), with_image=False)
    region.commit(2)
    site.run()
    target.assert_rows("active", [{"no": 2, "kind": "B"}])
    target.assert_rows("closed", [{"no": number, "bal": Decimal("1.5")} for number in (0, 5)])


def assert_card_is_nowhere(folder, *outputs):
    for path in folder.glob("*.db*"):
        assert text(CARD) not in path.read_bytes() and CARD.encode() not in path.read_bytes(), path
    for output in outputs:
        assert CARD not in output and text(CARD)[:6].hex().upper() not in output


def test_a_redacted_field_reaches_no_file_or_message(ironwake, sqlite):
    site, region, file = accounts_site(
        ironwake, t={"where": {"KIND": "A"}, "columns": ["BAL", "CARD"], "fields": {"CARD": {"redact": True}}}
    )
    region.insert(1, file, account(1))
    region.insert(1, file, account(2, "Z"))
    region.update(1, file, account(1), account(1, balance=7))
    region.commit(1)
    region.insert(2, file, account(3, balance=None)[:-2])
    region.commit(2)
    region.image_record(3, 0x81, file, account(1))
    stopped, checked = site.run(expect=3), site("check", "--data", expect=3)
    sqlite.assert_rows("t", [{"no": 1, "bal": Decimal("0.07"), "card": None}])
    assert text("02Z") in b"".join(path.read_bytes() for path in site.folder.glob("queue.db*"))
    assert_card_is_nowhere(site.folder, stopped.stderr, checked.stdout)


def test_the_key_of_a_data_set_cannot_be_redacted(ironwake):
    site, region, file = accounts_site(ironwake, key=(13, 16), t={"fields": {"CARD": {"redact": True}}})
    region.insert(1, file, account(1))
    region.commit(1)
    stopped = site.run(expect=2)
    assert "cannot redact a field in the VSAM key" in stopped.stderr
    assert_card_is_nowhere(site.folder, stopped.stderr)


@pytest.mark.parametrize(("kind", "column"), [("esds", "rba"), ("extended-esds", "rba"), ("rrds", "rrn")])
def test_records_without_a_key_go_by_their_address(ironwake, target, kind, column):
    site, region, file = accounts_site(ironwake, key=(0, 0), kind=kind, t={"key": None, "columns": "NO"})
    far = 2**40 if kind == "extended-esds" else 2**32 - 1
    for address in (1, 2, far):
        region.insert(1, file, account(7), address)
    region.update(1, file, account(7), account(8), 2)
    region.commit(1)
    site.run()
    target.assert_rows("t", [{column: 1, "no": 7}, {column: 2, "no": 8}, {column: far, "no": 7}])


def test_variable_records_and_branches(ironwake, target):
    layout = (
        "01 R. 05 NO PIC 99. 05 KIND PIC X. 05 NAME PIC XX. 05 AGE REDEFINES NAME PIC 99. 05 N PIC 9. "
        "05 TAG PIC X OCCURS 0 TO 3 DEPENDING ON N. 05 MEMO PIC X(9)."
    )
    settings = {"fields": {"AGE": {"when": {"KIND": "N"}}, "N": {"drop": True}}}
    site, region, file = accounts_site(ironwake, {"a.cpy": layout}, t=settings)
    region.insert(1, file, text("01TAl2xyshort"))
    region.insert(1, file, text("02N420"))
    region.commit(1)
    site.run()
    target.assert_rows(
        "t",
        [
            {"no": 1, "kind": "T", "name": "Al", "age": None, "tag": ["x", "y"], "memo": "short"},
            {"no": 2, "kind": "N", "name": None, "age": 42, "tag": [], "memo": None},
        ],
    )


@pytest.mark.parametrize(("logged", "stated", "code"), [("V", None, 0), ("F", None, 3), ("V", "F", 3), ("F", "V", 0)])
def test_the_log_says_whether_a_record_may_be_short(ironwake, sqlite, logged, stated, code):
    script = "function transform(row) row.card = row.opened or 'none' return row end"
    settings = {"where": {"CARD": ""}, "columns": ["CARD"], "script": "s.lua", **({"recfm": stated} if stated else {})}
    site, region, _ = accounts_site(ironwake, {"s.lua": script}, t=settings)
    file = region.open("ACCTS", "BANK.ACCTS", key=(0, 2), recfm=logged)
    site.run()
    region.insert(1, file, account(1)[:6])
    region.commit(1)
    site("check", "--data", expect=code)
    site.run(expect=code)
    if code == 0:
        sqlite.assert_rows("t", [{"no": 1, "card": "none"}])


def test_fields_named_like_postgresqls_own_columns(ironwake, postgres):
    ironwake.env["TARGET"] = postgres.url
    layout = "01 R. 05 CTID PIC 99. 05 BOX. 10 XMIN PIC 9. 10 XMAX PIC 9."
    site, region, file = accounts_site(ironwake, {"a.cpy": layout}, t={"key": "CTID"})
    region.insert(1, file, text("0123"))
    region.commit(1)
    site.run()
    postgres.assert_rows("t", [{"r_ctid": 1, "box_xmin": 2, "box_xmax": 3}])


@pytest.mark.parametrize(("picture", "keys"), [("S9(3) COMP-3", ("001C", "001F")), ("XX", ("C140", "C100"))])
def test_keys_that_decode_alike_are_never_merged(ironwake, target, picture, keys):
    site, region, file = accounts_site(ironwake, {"a.cpy": f"01 R. 05 NO PIC {picture}. 05 V PIC 9."}, t={})
    records = [bytes.fromhex(key) + text(str(value)) for value, key in enumerate(keys)]
    for task, record in enumerate(records, 1):
        region.insert(task, file, record)
        region.commit(task)
    (site.folder / "unload").write_bytes(b"".join(records))
    assert "decode alike" in site.run(expect=3).stderr
    assert target.query("SELECT v FROM t") == [{"v": 0}]
    assert "bytes: true" in site("load", "t", "unload", "--set", "on_conflict=upsert", expect=3).stderr
    assert target.query("SELECT v FROM t") == [{"v": 0}]
    for unload in ([], ["unload"]):
        assert "1 x the key's columns are the same as another" in site("check", "--data", *unload, expect=3).stdout
        site("check", "--data", *unload, "--set", "mappings.t.fields.NO.bytes=true")


def test_names_and_values_stay_data(ironwake, target):
    long, odd = "L" * 63, 'a"; DROP TABLE "order\'s ü'
    layout = (
        f"01 R. 05 SELECT PIC X(4). 05 ODD PIC X. 05 G. 10 X PIC X. 05 H. 10 X PIC X. 05\n       {long}\n        PIC X."
    )
    settings = {"key": "select", "fields": {"ODD": {"name": odd}}}
    site, region, file = accounts_site(ironwake, {"a.cpy": layout}, key=(0, 4), order=settings, **{long: settings})
    region.insert(1, file, text("';--\\\"%,"))
    region.commit(1)
    site.run()
    for table in ("order", long):
        target.assert_rows(table, [{"select": "';--", odd: "\\", "g_x": '"', "h_x": "%", long.lower(): ","}])


def test_a_script_changes_and_skips_records(ironwake, target):
    script = """
        function transform(row)
          if not valid(row, "bal") then row.bal = 0 end
          if row.bal < 0 then return nil end
          row.bal = round(row.bal * decimal("1.075"), 2)
          row.card = "****" .. row.card:sub(-4)
          return row
        end"""
    site, region, file = accounts_site(ironwake, {"s.lua": script}, t={"script": "s.lua", "columns": ["BAL", "CARD"]})
    for number, balance in enumerate((1020, None, -1, 5)):
        region.insert(1, file, account(number, balance=balance))
    region.commit(1)
    site.run()
    region.update(2, file, account(2, balance=-1), account(2, balance=100))
    region.update(2, file, account(3, balance=5), account(3, balance=-5))
    region.commit(2)
    site.run()
    balances = {0: "10.97", 1: "0", 2: "1.08"}
    target.assert_rows("t", [{"no": no, "bal": Decimal(bal), "card": "****4444"} for no, bal in balances.items()])


def test_a_script_that_never_ends_stops_the_run_and_loses_nothing(ironwake, sqlite):
    stall = "function transform(row) while true do pcall(string.rep, '', 1e18) end end"
    site, region, file = accounts_site(ironwake, {"s.lua": stall}, t={"script": "s.lua", "columns": "NO"})
    region.insert(1, file, account(1))
    region.commit(1)
    assert "ran past its time limit" in site.run(expect=3).stderr
    (site.folder / "s.lua").write_text("function transform(row) return row end")
    site.run()
    sqlite.assert_rows("t", [{"no": 1}])


def test_on_conflict_is_each_mappings_own(ironwake, sqlite):
    site, region, file = accounts_site(
        ironwake, easy={"columns": "NO"}, strict={"columns": "NO", "on_conflict": "stop"}
    )
    site.settings["on_conflict"] = "upsert"
    region.update(1, file, account(1), account(1))
    region.commit(1)
    assert "strict" in site.run(expect=3).stderr
    site("run", "--once", "--set", "mappings.strict.on_conflict=")
    sqlite.assert_rows("strict", [{"no": 1}])


def test_segments_by_the_dbd_alone_and_a_history_for_one_with_no_key(ironwake, target):
    mappings = {"notes": {"dbd": SHOP, "segment": "NOTE"}, "orders": {"dbd": SHOP, "segment": "order"}}
    site = Site(ironwake, "ims", mappings, {})
    unit = site.log.unit()
    first, second = packed(1, 3) + b"\x00\x07", packed(2, 3) + b"\x00\x07"
    unit.insert("SHOP/ORDER", first, b"\x00\x0a\x00\x07\x01" + text("xy") + b"\x00\x03" + text("P"))
    unit.insert("SHOP/ORDER", second, b"\x00\x05\x00\x07\x00")
    for _ in range(2):
        unit.insert("SHOP/NOTE", second, text("same", 8))
    unit.delete("SHOP/CUST", packed(2, 3))
    unit.commit()
    site.run()
    target.assert_rows(
        "orders", [{"custno": 1, "ordno": 7, "lines": 1, "items": [{"sku": "xy", "qty": 3}], "state": "P"}]
    )
    history = target.query('SELECT _operation, custno, ordno, "text" FROM notes ORDER BY _commit, _ordinal')
    assert [tuple(row.values()) for row in history] == [("insert", 2, 7, "same")] * 2 + [
        ("delete-parent", 2, None, None)
    ]

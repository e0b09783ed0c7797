"""The records: target, from which `unload` writes the source's own unload again."""

import struct

import pytest

from bank import BLANK, ROOT_SEGMENT, ImsBank, VsamBank, account, account_key
from faults import KILLED, disk_full, killed
from logbuilder import blocked, described, text
from unloads import FRAMINGS, carddemo_ims, carddemo_vsam, hd_unload, keyed_by_address, repro


def keeping(kind, ironwake, backend):
    return kind(ironwake, backend, target="records:store.db")


def unloaded(bank, *options, mapping="accounts"):
    bank("unload", mapping, "out", *options)
    return (bank.folder / "out").read_bytes()


def test_a_load_the_log_and_a_diff_leave_the_sources_bytes(ironwake, backend):
    bank = keeping(VsamBank, ironwake, backend)
    odd = text("A") + bytes(range(236, 256))
    bank("load", "accounts", repro(bank, [(3, BLANK), odd, (1, 1), (2, 2)]))
    bank.commit(((1, 1), (1, 11)), ((2, 2), None), (None, (0, 5)))
    bank.run()
    now = [odd, account(0, 5), account(1, 11), account(3, BLANK)]
    assert unloaded(bank) == b"".join(now)
    bank("diff", "accounts", "out", repro(bank, now[1:], "b.ps"))
    bank.run()
    assert unloaded(bank) == b"".join(now[1:])
    (finding,) = bank("verify", "accounts", repro(bank, [*now[1:3], (3, 3)]), "--json", expect=5).jsonl()
    assert finding["columns"]["record"]["unload"].upper().endswith(account(3, 3).hex().upper())
    bank("verify", "accounts", "a.ps", "--repair")
    assert unloaded(bank) == (bank.folder / "a.ps").read_bytes()


def test_variable_records_keep_their_lengths_and_blocks(ironwake, local_backend):
    bank = keeping(VsamBank, ironwake, local_backend)
    bank.mappings["accounts"]["recfm"] = "VB"
    records = [account(number)[: 6 + number % 16] for number in range(20_000)]
    (bank.folder / "a.vb").write_bytes(source := blocked(map(described, records), size=27998 - 4))
    bank("load", "accounts", "a.vb")
    assert unloaded(bank) == source
    assert unloaded(bank, "--blksize", "104") == FRAMINGS["VB"](records)
    assert unloaded(bank, "--recfm", "V") == FRAMINGS["V"](records)
    assert "record format F needs 21" in bank("unload", "accounts", "out", "--recfm", "F", expect=3).stderr
    assert "larger --blksize" in bank("unload", "accounts", "out", "--blksize", "20", expect=3).stderr
    assert (bank.folder / "out").read_bytes() == FRAMINGS["V"](records)


def test_the_record_types_of_a_data_set_are_put_together_again(ironwake, local_backend):
    bank = keeping(VsamBank, ironwake, local_backend)
    bank.mappings["others"] = {**bank.mappings["accounts"], "where": {"OWNER": ["BOB", "EVE"]}}
    bank.mappings["accounts"]["where"] = {"OWNER": ["ADA", "EVE"]}
    file = repro(bank, [(1, 1, "BOB"), (2, 2, "ADA"), (3, 3, "EVE"), (4, 4, "BOB")])
    for mapping in bank.mappings:
        bank("load", mapping, file)
    assert unloaded(bank) == (bank.folder / file).read_bytes()


def test_addresses_go_in_and_come_out(ironwake, local_backend):
    bank = keeping(VsamBank, ironwake, local_backend)
    keyed_by_address(bank, "rrds")
    prefixed = [struct.pack(">I", slot) + account(9 - slot % 9) for slot in (2, 5, 300)]
    bank("load", "accounts", repro(bank, prefixed), "--address-prefix")
    assert unloaded(bank, "--address-prefix") == b"".join(prefixed)
    assert unloaded(bank, "--address-file", "slots") == b"".join(record[4:] for record in prefixed)
    assert (bank.folder / "slots").read_text() == "2\n5\n300\n"


def test_the_file_is_replaced_whole_or_not_at_all(ironwake, local_backend):
    bank = keeping(VsamBank, ironwake, local_backend)
    bank("load", "accounts", repro(bank, [(number,) for number in range(30_000)]))
    (folder := bank.folder / "outputs").mkdir()
    (out := folder / "out").write_bytes(b"old")
    out.chmod(0o600)
    assert "No space left" in bank("unload", "accounts", out, env=disk_full("", folder, skip=1), expect=1).stderr
    assert list(folder.iterdir()) == [out]
    for skip in range(100):
        if bank("unload", "accounts", out, env=killed("", skip), expect=(0, KILLED)).returncode == 0:
            break
        assert out.read_bytes() in (b"old", (bank.folder / "a.ps").read_bytes())
    assert skip > 2
    assert out.read_bytes() == (bank.folder / "a.ps").read_bytes()
    assert (list(folder.iterdir()), out.stat().st_mode & 0o777) == ([out], 0o600)


@pytest.mark.parametrize(
    ("target", "complaint"), [("sqlite:a.db", "needs a records: target"), ("records:a.db", "holds nothing")]
)
def test_what_cannot_be_unloaded(ironwake, local_backend, target, complaint):
    bank = VsamBank(ironwake, local_backend, target=target)
    assert complaint in bank("unload", "accounts", "out", expect=2).stderr
    assert not list(bank.folder.glob("out*"))


def test_unload_does_not_write_over_the_store(ironwake, local_backend):
    bank = keeping(VsamBank, ironwake, local_backend)
    bank("load", "accounts", repro(bank, [(1,)]))
    assert "is the target itself" in bank("unload", "accounts", "./store.db", expect=2).stderr
    assert unloaded(bank) == account(1)


def test_an_ims_database_comes_out_in_hierarchical_order(ironwake, backend):
    bank = keeping(ImsBank, ironwake, backend)
    bank("load", "accounts", hd_unload(bank, {(3,): [(2, 2), (1, BLANK)], (2,): [(1, 1)], (1,): []}))
    unit = bank.log.unit()
    unit.delete(ROOT_SEGMENT, account_key(2), account(2))
    unit.commit()
    bank.run()
    expected = hd_unload(bank, {(1,): [], (3,): [(1, BLANK), (2, 2)]}, "b.hd")
    assert unloaded(bank) == (bank.folder / expected).read_bytes()


def test_no_segment_is_written_under_another_parent(ironwake, local_backend):
    bank = keeping(ImsBank, ironwake, local_backend)
    bank.mappings["accounts"]["where"] = {"OWNER": "ADA"}
    bank("load", "accounts", hd_unload(bank, {(1,): [], (2, 0, "BOB"): [(1, 1)]}))
    assert "a CHARGE segment without its ACCOUNT" in bank("unload", "accounts", "out", expect=3).stderr
    del bank.mappings["accounts"]
    assert "without segment ACCOUNT" in bank("unload", "charges", "out", expect=2).stderr


def test_carddemo_comes_back(ironwake, local_backend):
    out = ironwake.cwd / "out"
    pipeline, unloads = carddemo_vsam(ironwake.cwd, target="records:vsam.db")
    for mapping, (file, _) in unloads.items():
        ironwake("load", pipeline, mapping, file)
        ironwake("unload", pipeline, mapping, out)
        assert out.read_bytes() == file.read_bytes()
    pipeline, unload = carddemo_ims(ironwake.cwd, target="records:ims.db")
    ironwake("load", pipeline, "summaries", unload)
    assert ironwake("unload", pipeline, "summaries", out, "--json").json() == {"records": 224}
    difference = ironwake("diff", pipeline, "summaries", unload, out, "--json").json()
    assert not any(difference.values())
    assert out.stat().st_size == unload.stat().st_size

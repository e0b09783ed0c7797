"""Units that are open or in doubt, and closing them by hand."""

import pytest

from bank import VsamBank


@pytest.fixture
def bank(ironwake, backend):
    """Account 1, and a unit in doubt that changed it and added accounts 2 and 3."""
    bank = VsamBank(ironwake, backend, partitions=2)
    bank.insert((1, 100))
    for change in (((1, 100), (1, 50)), (None, (2, 25)), (None, (3, 25))):
        bank.change(*change)
    bank.restart_region()
    assert "in doubt" in bank.run().stderr
    bank.assert_accounts((1, 100))
    return bank


def units(bank):
    return bank("uow list", "--json").jsonl()


@pytest.mark.parametrize(("outcome", "rows"), [("commit", [(1, 50), (2, 25), (3, 25)]), ("rollback", [(1, 100)])])
def test_an_operator_closes_a_unit_in_doubt_once(bank, outcome, rows):
    [unit] = units(bank)
    assert (unit["state"], unit["changes"]) == ("in-doubt", 3)
    assert bank.status()["capture"]["in_doubt_units"] == 1
    bank(f"uow {outcome}", unit["id"])
    assert "uow list" in bank("uow commit", unit["id"], expect=2).stderr
    bank.run()
    bank.assert_accounts(*rows)
    assert units(bank) == [] and bank.target.count("ironwake_units") == 0


def test_later_changes_to_its_keys_go_through_and_outlast_its_commit(bank):
    bank.commit(((2, 25), (2, 30)), ((1, 50), None))
    process = bank.start("run")
    process.wait_until(lambda: [row["acct_id"] for row in bank.target.rows("accounts")] == [2], "the later changes")
    bank("uow commit", units(bank)[0]["id"])
    process.wait_until(lambda: bank.target.count("accounts") == 2, "the commit")
    process.stop()
    bank.run()
    bank.assert_accounts((2, 30), (3, 25))
    assert bank.counts()["superseded"] == 2


def test_the_log_has_the_last_word_on_an_open_unit(ironwake, local_backend):
    bank = VsamBank(ironwake, local_backend)
    bank.change(None, (1, 1), task=8)
    bank.change(None, (2, 2), task=9)
    bank.run()
    first, second = units(bank)
    assert first["state"] == "open"
    bank("uow rollback", first["id"])
    bank("uow commit", second["id"])
    bank.run()
    bank.assert_accounts((2, 2))

    bank.region.commit(8)
    bank.region.rollback(9)
    assert "rolled back by its log" in bank.run().stderr
    assert bank.status()["mappings"]["accounts"]["needs_load"]
    assert bank.target.count("accounts") == 2

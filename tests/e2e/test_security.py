"""TLS and logins, against a real broker and a real PostgreSQL. Every secret here has "hunter2" in it."""

import re
import uuid
from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka.admin import AdminClient, ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from bank import VsamBank, account_row
from conftest import Backend
from harness import Database, Servers
from programs import from_conda
from secured import KEY_PASSWORD, PASSWORD, SecuredPostgres, make_certificates, secured_servers
from unloads import repro
from workloads import Kubernetes, start_on_host

PLAIN = {
    "security.protocol": "sasl_ssl",
    "ssl.ca.location": "ca.pem",
    "sasl.mechanisms": "PLAIN",
    "sasl.username": "bank",
    "sasl.password": "${file:password}",
}
SCRAM = {**PLAIN, "sasl.mechanisms": "SCRAM-SHA-512"}
TLS = {"security.protocol": "ssl", "ssl.ca.location": "ca.pem"}
MUTUAL = {
    **TLS,
    "ssl.certificate.location": "client.pem",
    "ssl.key.location": "client.key",
    "ssl.key.password": "${KEY_PASSWORD}",
}
VERIFIED = "sslmode=verify-full&sslrootcert=ca.pem"


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with secured_servers(tmp_path_factory.mktemp("secured")) as both:
        yield both


@pytest.fixture(scope="module")
def secured_postgres(tmp_path_factory):
    folder = make_certificates(tmp_path_factory.mktemp("postgres"))
    with closing(Servers()) as own:
        yield folder, SecuredPostgres(own, folder)


def use_new_librdkafka(ironwake):
    ironwake.env["LD_PRELOAD"] = from_conda("lib/librdkafka.so.1")
    assert "librdkafka 2.14.1" in ironwake("--version").stdout


def secured_bank(ironwake, certificates, queue, target, **settings):
    """Its secrets lie beside its pipeline file."""
    for file in (*certificates.glob("*.pem"), *certificates.glob("*.key")):
        (ironwake.cwd / file.name).symlink_to(file)
    (ironwake.cwd / "password").write_text(PASSWORD + "\r\n")
    ironwake.env["KEY_PASSWORD"] = KEY_PASSWORD
    return VsamBank(ironwake, Backend(f"bank.{uuid.uuid4().hex}", queue, target), **settings)


def login_url(postgres, database="bank"):
    return f"postgresql://bank:${{file:password}}@localhost:{postgres.port}/{database}?{VERIFIED}"


def assert_discreet(process):
    __tracebackhide__ = True
    assert "hunter2" not in process.stdout + process.stderr, process.stdout + process.stderr
    return process


def assert_refusals(bank, cases):
    """Each case is settings to change, an exit code, and words of the error. None may be waited out."""
    started = []
    for index, (settings, code, words) in enumerate(cases):
        original = bank.path, bank.settings
        bank.path, bank.settings = bank.folder / f"{index}.yaml", {**bank.settings, **settings}
        started.append((bank.start("run"), code, words))
        bank.path, bank.settings = original
    for process, code, words in started:
        error = assert_discreet(process.wait(code)).stderr
        assert words in error and "waiting" not in error, error


def as_config(settings):
    secrets = {"${file:password}": PASSWORD, "${KEY_PASSWORD}": KEY_PASSWORD}
    return [f"{name}={secrets.get(value, value)}" for name, value in settings.items()]


@pytest.mark.once
@pytest.mark.parametrize(
    ("port", "settings", "library"),
    [
        pytest.param("mutual", MUTUAL, "system", id="mutual"),
        pytest.param("login", SCRAM, "new", id="scram-new"),
    ],
)
def test_every_command_that_connects_logs_in(ironwake, servers, name, port, settings, library):
    kafka, postgres = servers
    if library == "new":
        use_new_librdkafka(ironwake)
    postgres.admin.query(f"CREATE DATABASE {name} OWNER bank")
    queue = getattr(kafka, port)
    bank = secured_bank(ironwake, kafka.folder, queue, postgres.database(name), kafka=settings, on_invalid="exception")
    bank.settings["target"] = login_url(postgres, name)
    old, new = repro(bank, [(1, 100)], "old"), repro(bank, [(1, 100), (2, 200)], "new")
    bank.insert((1, 100))
    config = as_config(settings)
    (bank.folder / "kafka.properties").write_text("\n".join(config))

    steps = ["capture --once", "apply --once", "check", "status", "status --json", "lag", "uow list", "exceptions"]
    steps += ["recycle", "stats", "mapping drain", "mapping activate", "run --once --set=kafka.debug=all"]
    for step in steps:
        command, *options = step.split(" --")
        operands = ["accounts"] if command.startswith("mapping") else []
        assert_discreet(bank(command, *operands, *(f"--{option}" for option in options), cwd="/"))
    bank.assert_accounts((1, 100))
    assert_discreet(bank("condense", "condensed"))
    assert_discreet(bank("verify", "accounts", old))
    assert_discreet(bank("diff", "accounts", old, new))
    bank.run()
    bank.assert_accounts((1, 100), (2, 200))
    assert_discreet(bank("load", "accounts", old, f"--as-of={datetime.now(UTC).isoformat()}"))
    bank.assert_accounts((1, 100))

    ends = ["--from-config=kafka.properties", "--to-config=kafka.properties"]
    assert_discreet(ironwake("copyq", bank.topic("cdc"), bank.topic("copy"), *ends))
    dumped = assert_discreet(ironwake("dump", bank.topic("copy"), *(f"--kafka={line}" for line in config)))
    assert dumped.stdout.count("kind=change") == 2

    bank.settings["partitions"] = 2
    assert_discreet(bank("repartition"))

    bank.settings.update(name=f"{bank.backend.name}.feed", target=queue, events={"format": "plain-json"})
    assert_discreet(bank.run())
    assert bank.counts() == {"inserted": 1}


@pytest.mark.once
@pytest.mark.parametrize("library", ["system", "new"])
def test_plain_logs_in_and_kafkas_refusals_stop_a_run_with_their_cause(ironwake, servers, sqlite, library):
    kafka, _ = servers
    if library == "new":
        use_new_librdkafka(ironwake)
    version = tuple(map(int, re.findall(r"\d+", ironwake("--version").stdout.split("librdkafka")[1])))
    stranger = {**MUTUAL, "ssl.certificate.location": "stranger.pem", "ssl.key.location": "stranger.key"}
    wrong = {"sasl.password": "not hunter2"}
    scram_advice = "2.6.1 or later is needed" if version < (2, 6, 1) else "Check sasl.username and sasl.password"
    bank = secured_bank(ironwake, kafka.folder, kafka.login, sqlite, kafka=PLAIN)
    bank.insert((1, 100))
    bank.run()
    bank.assert_accounts((1, 100))
    assert_refusals(
        bank,
        [
            ({"kafka": PLAIN | wrong}, 1, "Check sasl.username and sasl.password"),
            ({"kafka": SCRAM if version < (2, 6, 1) else SCRAM | wrong}, 1, scram_advice),
            ({"kafka": PLAIN | {"sasl.username": "idle"}}, 1, "Grant this user"),
            ({"kafka": PLAIN | {"ssl.ca.location": "other-ca.pem"}}, 1, "be signed by an authority"),
            ({"queue": kafka.login.replace("localhost", "127.0.0.1")}, 1, "name the host"),
            ({"kafka": {}}, 1, "security.protocol"),
            ({"queue": kafka.mutual, "kafka": MUTUAL | PLAIN}, 1, "does not take SASL"),
            ({"queue": kafka.mutual, "kafka": TLS}, 1, "wants a client certificate"),
            ({"queue": kafka.mutual, "kafka": stranger}, 1, "wants a client certificate"),
        ],
    )


@pytest.mark.once
def test_a_kafka_password_that_changes_stops_capture_and_apply_until_they_restart(ironwake, servers, sqlite):
    kafka, _ = servers
    use_new_librdkafka(ironwake)
    # The broker asks for this mechanism's login again every few seconds.
    bank = secured_bank(ironwake, kafka.folder, kafka.login, sqlite, kafka=PLAIN | {"sasl.mechanisms": "SCRAM-SHA-256"})
    bank.insert((1, 100))
    stages = [bank.start("capture"), bank.start("apply")]
    stages[1].wait_until(lambda: sqlite.rows("accounts") == [account_row(1, 100)])

    admin = AdminClient({"bootstrap.servers": kafka.plain.removeprefix("kafka://")})
    change = UserScramCredentialUpsertion("bank", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096), b"hunter22")
    admin.alter_user_scram_credentials([change])["bank"].result()
    for stage in stages:
        assert "Check sasl.username and sasl.password" in assert_discreet(stage.wait(1)).stderr
    (bank.folder / "password").write_text("hunter22")
    bank.insert((2, 200))
    bank.run()
    bank.assert_accounts((1, 100), (2, 200))


@pytest.mark.once
def test_the_kubernetes_workloads_log_in_and_replicate(ironwake, servers, tmp_path):
    use_new_librdkafka(ironwake)
    Kubernetes(tmp_path, *servers).exercise(lambda workload: start_on_host(ironwake, workload))


def test_kafka_settings_that_cannot_be_meant_are_refused(ironwake, kafka, sqlite, tmp_path_factory):
    assert_refusals(
        secured_bank(ironwake, make_certificates(tmp_path_factory.mktemp("keys")), kafka, sqlite),
        [
            ({"kafka": {"ssl.ca.location": "ca.pem"}}, 2, "would not be encrypted"),
            ({"kafka": {"sasl.password": "hunter2"}}, 2, "would not be encrypted"),
            ({"kafka": TLS | {"ssl.ca.location": "absent.pem"}}, 2, "No such file"),
            ({"kafka": MUTUAL | {"ssl.key.password": "not hunter2"}}, 2, "Check ssl.key.password"),
            ({"kafka": MUTUAL | {"ssl.key.location": "-----BEGIN hunter2"}}, 2, "not its text"),
            ({"kafka": PLAIN | {"sasl.password": "${file:absent}"}}, 2, "No such file"),
            ({"kafka": TLS | {"sasl.pasword": "hunter2"}}, 2, "sasl.pasword"),
        ],
    )
    assert_discreet(ironwake("status", "p.yaml", "--sett=kafka.sasl.password=hunter2", expect=2))


def certified_url(postgres, who):
    keys = f"sslcert={who}.pem&sslkey={who}.key&sslpassword=${{KEY_PASSWORD}}"
    return f"postgresql://bank@localhost:{postgres.port}/certified?{VERIFIED}&{keys}"


def test_postgres_takes_a_client_certificate(ironwake, secured_postgres):
    folder, postgres = secured_postgres
    bank = secured_bank(ironwake, folder, "local:queue.db", postgres.database("certified"))
    bank.settings["target"] = certified_url(postgres, "client")
    bank.insert((1, 100))
    assert_discreet(bank("run", "--once", cwd="/"))
    bank.assert_accounts((1, 100))


def test_postgres_refusals_stop_a_run_with_their_cause(ironwake, secured_postgres):
    folder, postgres = secured_postgres
    url = login_url(postgres)
    cases = [
        (url.replace("${file:password}", "hunter2"), 1, "password authentication failed"),
        (url.replace(":${file:password}", ""), 1, "no password supplied"),
        (url.replace("${file:password}", "hunter2@hunter2"), 2, "%XX"),
        (url.replace("${file:password}", "hunter2/hunter2"), 2, "%XX"),
        (url.replace("${file:password}", "hunter2%"), 2, "%XX"),
        (url.replace("ca.pem", "other-ca.pem"), 1, "certificate verify failed"),
        (url.replace("ca.pem", "absent.pem"), 1, "does not exist"),
        (url.replace("localhost", "127.0.0.1"), 1, "does not match host name"),
        (url.replace("verify-full", "disable"), 1, "no encryption"),
        (certified_url(postgres, "stranger"), 1, "could not connect"),
    ]
    bank = secured_bank(ironwake, folder, "local:queue.db", Database(url))
    assert_refusals(bank, [({"target": target}, code, words) for target, code, words in cases])


def test_a_postgres_password_that_changes_stops_apply_until_it_restarts(ironwake, secured_postgres):
    folder, postgres = secured_postgres
    bank = secured_bank(ironwake, folder, "local:queue.db", postgres.database("bank"))
    bank.settings["target"] = login_url(postgres)
    bank.insert((1, 100))
    running = bank.start("run")
    running.wait_until(lambda: bank.target.count("accounts") == 1)
    postgres.admin.query("ALTER ROLE bank PASSWORD 'hunter22'")
    try:
        postgres.admin.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'bank'")
        bank.insert((2, 200))
        bank.write()
        assert "password authentication failed" in assert_discreet(running.wait(1)).stderr
        (bank.folder / "password").write_text("hunter22")
        bank.run()
        bank.assert_accounts((1, 100), (2, 200))
    finally:
        postgres.admin.query(f"ALTER ROLE bank PASSWORD '{PASSWORD}'")

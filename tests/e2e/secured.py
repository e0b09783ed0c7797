"""A Kafka broker and a PostgreSQL cluster that ask for TLS and a login, and the certificates for them."""

import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from harness import ROOT, Database, Servers, wait_until
from programs import output_of

# It has each character that means something in a URL or in YAML.
PASSWORD = "hunter2@hunter2/hunter2:%?&#"
KEY_PASSWORD = "hunter2-for-the-key"
KAFKA_TOOL = (ROOT / "scripts/services", "kafka-tool")


def make_certificates(folder):
    """NAME.pem and NAME.key for two authorities, for a server at localhost, and for two clients."""

    def make(name, subject, *options):
        files = ("-keyout", f"{name}.key", "-out", f"{name}.pem")
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
        output_of("openssl", "req", "-x509", *key, *files, "-subj", f"/CN={subject}", *options, cwd=folder)

    def signed_by(authority):
        return "-CA", f"{authority}.pem", "-CAkey", f"{authority}.key", "-addext", "basicConstraints=CA:FALSE"

    make("ca", "authority", "-noenc")
    make("other-ca", "another authority", "-noenc")
    make("server", "localhost", "-noenc", *signed_by("ca"), "-addext", "subjectAltName=DNS:localhost")
    make("client", "bank", "-passout", f"pass:{KEY_PASSWORD}", *signed_by("ca"))
    make("stranger", "bank", "-passout", f"pass:{KEY_PASSWORD}", *signed_by("other-ca"))
    return folder


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class SecuredKafka:
    """Its URLs are `plain`, `login` (TLS and SASL) and `mutual` (TLS with a client certificate). The users `bank` and
    `idle` have no rights until they are granted some; `copier` and the plain port have all."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = dict(zip(("PLAIN", "LOGIN", "MUTUAL", "CONTROLLER"), free_ports(4), strict=True))
        self.plain, self.login, self.mutual, _ = (f"kafka://localhost:{port}" for port in self.ports.values())
        self.process = None
        (folder / "broker.pem").write_text((folder / "server.key").read_text() + (folder / "server.pem").read_text())
        (folder / "server.properties").write_text(self._properties())

    def _properties(self):
        module = "org.apache.kafka.common.security"
        login = "listener.name.login"
        return f"""
            process.roles=broker,controller
            node.id=1
            log.dirs={self.folder}/kafka
            listeners={",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())}
            advertised.listeners={",".join(f"{name}://localhost:{port}" for name, port in self.ports.items())}
            listener.security.protocol.map=PLAIN:PLAINTEXT,CONTROLLER:PLAINTEXT,LOGIN:SASL_SSL,MUTUAL:SSL
            inter.broker.listener.name=PLAIN
            controller.listener.names=CONTROLLER
            controller.quorum.voters=1@127.0.0.1:{self.ports["CONTROLLER"]}
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            transaction.state.log.replication.factor=1
            transaction.state.log.min.isr=1
            transaction.state.log.num.partitions=1
            group.initial.rebalance.delay.ms=0
            log.cleaner.dedupe.buffer.size=16777216
            broker.heartbeat.interval.ms=500
            ssl.keystore.type=PEM
            ssl.keystore.location={self.folder}/broker.pem
            ssl.truststore.type=PEM
            ssl.truststore.location={self.folder}/ca.pem
            ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
            listener.name.mutual.ssl.client.auth=required
            {login}.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
            {login}.scram-sha-256.connections.max.reauth.ms=3000
            {login}.scram-sha-256.sasl.jaas.config={module}.scram.ScramLoginModule required;
            {login}.scram-sha-512.sasl.jaas.config={module}.scram.ScramLoginModule required;
            {login}.plain.sasl.jaas.config={module}.plain.PlainLoginModule required \\
                user_bank="{PASSWORD}" user_idle="{PASSWORD}" user_copier="{PASSWORD}";
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS;User:copier
        """

    @staticmethod
    def _tool(*arguments):
        return output_of(*KAFKA_TOOL, *arguments, env={"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"})

    def grant_as_documented(self):
        """Gives `bank` the rights that docs/security.md lists, which are to the names that start with "bank"."""
        page = (ROOT / "docs/security.md").read_text().replace("\\\n", "")
        [options] = re.findall(r"^kafka-acls.sh --bootstrap-server \S+ (.*)", page, re.MULTILINE)
        self._tool("AclCommand", "--bootstrap-server", self.plain.removeprefix("kafka://"), *options.split())

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "kafka.log").read_text()[-4000:]
        asked = subprocess.run(["kcat", "-L", "-m1", "-b", self.plain.removeprefix("kafka://")], capture_output=True)
        return b"broker 1 at" in asked.stdout

    def start(self):
        with (self.folder / "kafka.log").open("a") as log:
            command = [*KAFKA_TOOL, "kafka.Kafka", self.folder / "server.properties"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_until(self._answers, "the secured broker")
        except BaseException:
            self.stop(signal.SIGKILL)
            raise

    def stop(self, how):
        self.process.send_signal(how)
        self.process.wait()

    def __enter__(self):
        storage = ("-c", self.folder / "server.properties", "--cluster-id=c2Vjb25kLWNsdXN0ZXIwMQ")
        users = (f"--add-scram=SCRAM-SHA-{bits}=[name=bank,password={PASSWORD}]" for bits in (256, 512))
        self._tool("kafka.tools.StorageTool", "format", *storage, *users)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)


class SecuredPostgres:
    """Gives a test's own cluster the role and database `bank`, which need TLS and a password, and the database
    `certified`, which needs the role's certificate."""

    def __init__(self, servers, folder):
        self.admin = Database(servers.start("postgres").target)
        self.port = urlsplit(servers.target).port
        data = Path(self.admin.query("SHOW data_directory")[0]["data_directory"])
        for name in ("ca.pem", "server.pem", "server.key"):
            os.chown(shutil.copy(folder / name, data), data.stat().st_uid, data.stat().st_gid)
        (data / "pg_hba.conf").write_text(
            "host all ironwake 127.0.0.1/32 scram-sha-256\n"
            "hostssl certified bank 127.0.0.1/32 cert\n"
            "hostssl all bank 127.0.0.1/32 scram-sha-256\n"
        )
        with closing(self.admin.connect()) as connection:
            for setting in ("ssl = on", "ssl_ca_file = 'ca.pem'", "ssl_cert_file = 'server.pem'"):
                connection.execute(f"ALTER SYSTEM SET {setting}")
            connection.execute(f"CREATE ROLE bank LOGIN PASSWORD '{PASSWORD}'")
            connection.execute("CREATE DATABASE bank OWNER bank")
            connection.execute("CREATE DATABASE certified OWNER bank")
            connection.execute("SELECT pg_reload_conf()")
        wait_until(lambda: self.admin.query("SHOW ssl") == [{"ssl": "on"}], "TLS")

    def database(self, name):
        """As the superuser sees it."""
        return Database(urlsplit(self.admin.url)._replace(path=f"/{name}").geturl())


@contextmanager
def secured_servers(folder):
    """Both, with their certificates in `folder`."""
    with SecuredKafka(make_certificates(folder)) as kafka, closing(Servers()) as servers:
        kafka.grant_as_documented()
        yield kafka, SecuredPostgres(servers, folder)

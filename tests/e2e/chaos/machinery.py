"""What faults are made with: small disks, servers on them, and the sockets of our own child processes."""

import ctypes
import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from harness import Servers

SYS_PIDFD_GETFD = 438


class Disk:
    """A tmpfs. `scripts/trial` gives the run a mount namespace of its own, so nothing else sees it."""

    def __init__(self, folder, mebibytes):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={mebibytes}m,mode=711", "chaos", folder], check=True)

    def __str__(self):
        return self.folder.name

    @contextmanager
    def full(self):
        assert self.folder.is_mount()
        with tempfile.TemporaryFile(dir=self.folder) as ballast:
            size, step = 0, 1 << 26
            while step >= 4096:
                try:
                    os.posix_fallocate(ballast.fileno(), size, step)
                    size += step
                except OSError:
                    step //= 2
            yield

    def close(self):
        subprocess.run(["umount", "--lazy", self.folder], check=True)


class Server:
    """Kafka or PostgreSQL, on a disk of its own."""

    def __init__(self, name, mebibytes):
        self.name, self._servers = name, Servers()
        self.disk = Disk(self._servers.directory, mebibytes)
        self.url = self.port = None

    def __str__(self):
        return self.name

    def start(self):
        self._servers.start(self.name)
        self.url = self._servers.queue or self._servers.target
        assert self.port in (None, urlsplit(self.url).port), f"another program took {self.name}'s port"
        self.port = urlsplit(self.url).port

    def end(self, how):
        self._servers.control(how, self.name)

    def send(self, number):
        """To PostgreSQL's children too."""
        pid = int((self.disk.folder / f"{self.name}.pid").read_text())
        os.kill(pid, number)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            with suppress(ProcessLookupError):
                os.kill(int(child), number)

    def close(self):
        self.end("kill")
        self.disk.close()
        self._servers.close()


def copy_sockets(child):
    """Only sockets, since to close a copy of a SQLite file would drop our own locks on it."""
    libc = ctypes.CDLL(None, use_errno=True)
    with suppress(ProcessLookupError, FileNotFoundError), open(os.pidfd_open(child.pid), "rb", 0) as process:
        for link in Path(f"/proc/{child.pid}/fd").iterdir():
            with suppress(OSError):
                if os.readlink(link).startswith("socket:"):
                    copy = libc.syscall(SYS_PIDFD_GETFD, process.fileno(), int(link.name), 0)
                    yield from [socket.socket(fileno=copy)] if copy >= 0 else []


def cut_connections(child, port):
    """Shuts down the connections that a child process of ours has to a port, and returns how many there were."""
    count = 0
    for connection in copy_sockets(child):
        with connection, suppress(OSError):
            if connection.getpeername() == ("127.0.0.1", port):
                connection.shutdown(socket.SHUT_RDWR)
                count += 1
    return count

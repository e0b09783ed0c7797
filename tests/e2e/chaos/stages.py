"""Keeps ironwake's processes running, as systemd or Kubernetes would, and judges each exit."""

import http.client
import re
import signal
import sys
import threading
from collections import Counter
from contextlib import closing, suppress

NEEDLESS = "gave up with no good reason"


class Copy:
    """One process, and what has been done to it."""

    def __init__(self, process):
        self.process, self.was_ready, self.sent, self.has_successor = process, False, set(), False

    def send(self, number):
        self.sent.add(number)
        self.process.send_signal(number)

    def port(self):
        listening = re.search(r"listening on http://127\.0\.0\.1:(\d+)/", self.process.stderr)
        return listening and int(listening[1])

    def probe(self, path):
        with suppress(OSError, http.client.HTTPException):
            if port := self.port():
                with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=0.2)) as connection:
                    connection.request("GET", path)
                    return connection.getresponse().status == 200
        return False

    def excuse(self):
        """Why it was right to exit, or None. Once a process has been ready, it must wait out any outage."""
        code = self.process.returncode
        if -code in self.sent:
            return f"ended by {signal.Signals(-code).name}"
        if code in (0, 1) and signal.SIGTERM in self.sent:
            return "stopped" if code == 0 else "stopped during an outage"
        if code == 1 and self.has_successor and "taken over" in self.process.stderr:
            return "gave way to a second capture"
        return "could not start during an outage" if code == 1 and not self.was_ready else None


class Stage:
    """A place for one capture, apply or run."""

    def __init__(self, bank, command):
        self.bank, self.command, self.exits = bank, command, Counter()
        self.copies, self.wanted, self._lock = [], 1, threading.RLock()

    def __str__(self):
        return f"{self.command} of {self.bank.backend.name}"

    def newest(self):
        with self._lock:
            return self.copies[-1] if self.copies else self.start()

    def start(self):
        with self._lock:
            self.copies.append(Copy(self.bank.ironwake.start(self.command, self.bank.path, "--listen=0")))
            # Of two captures that start together, either may come second.
            for copy in self.copies if len(self.copies) > 1 else ():
                copy.has_successor = True
            return self.copies[-1]

    def tend(self):
        with self._lock:
            for copy in list(self.copies):
                if copy.process.returncode is None:
                    copy.was_ready = copy.was_ready or copy.probe("/readyz")
                    continue
                self.copies.remove(copy)
                # A needless exit 1 loses nothing, so the run goes on, and fails at its end.
                copy.process.wait(None if copy.excuse() else 1)
                self.exits[copy.excuse() or NEEDLESS] += 1
                if not copy.excuse():
                    print(f"{self} gave up:\n{copy.process.stderr[-3000:]}", file=sys.stderr)
            if len(self.copies) < self.wanted:
                self.start()

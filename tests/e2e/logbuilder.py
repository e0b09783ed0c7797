"""Writes small synthetic CICS and IMS logs, record by record.

    log = CicsLog()
    region = log.region("CICSA")                  # writes its start-of-run record
    accounts = region.open("ACCTS", "BANK.ACCTS", key=(0, 4))
    region.insert(7, accounts, text("0001Ada"))   # task 7
    region.commit(7)
    log.write(tmp_path / "logs/a.log")            # the records since the last write

    log = ImsLog("IMS1")
    unit = log.unit()
    unit.insert("BANKDB/ROOT", text("0001"), text("0001Ada"))
    unit.commit()
    log.write(tmp_path / "logs/a.log")

Logs that share a Clock interleave in the order of the calls. Each record takes a millisecond.
"""

import datetime
import json
import struct
from dataclasses import dataclass
from pathlib import Path

EPOCH_1900 = datetime.datetime(1900, 1, 1, tzinfo=datetime.UTC)


def text(value, width=None):
    """EBCDIC, padded with blanks to `width`."""
    return value.ljust(width or 0).encode("cp037")


def packed(number, length):
    return bytes.fromhex(f"{abs(number):0{2 * length - 1}d}{'D' if number < 0 else 'C'}")


def described(data):
    """With an RDW or a BDW in front."""
    return struct.pack(">HH", len(data) + 4, 0) + data


def blocked(records, size=4096):
    """Records that have their RDWs, in blocks with BDWs."""
    blocks = [b""]
    for record in records:
        if blocks[-1] and len(blocks[-1]) + len(record) > size:
            blocks.append(b"")
        blocks[-1] += record
    return b"".join(described(block) for block in blocks if block)


class Clock:
    def __init__(self, start="2026-03-02T00:00:00Z"):
        self.now = datetime.datetime.fromisoformat(start)

    def advance(self, seconds):
        self.now += datetime.timedelta(seconds=seconds)

    def tick(self):
        """The next time, as a store clock value."""
        self.advance(0.001)
        return ((self.now - EPOCH_1900) // datetime.timedelta(microseconds=1) << 12).to_bytes(8, "big")

    def iso(self):
        """The next time, as text."""
        self.tick()
        return self.now.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Log:
    def __init__(self, clock, framing):
        self.clock = clock or Clock()
        self.framing = framing
        self.frames = []

    def take(self):
        """The bytes of the records since the last take or write."""
        frames, self.frames = self.frames, []
        if self.framing == "bare":
            return b"".join(frames)
        records = [described(frame) for frame in frames]
        return blocked(records) if self.framing == "bdw" else b"".join(records)

    def write(self, path):
        """Appends what take gives to the file, which is made if need be."""
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(self.take())
        return path


class CicsLog(Log):
    """`framing` is "bare", "rdw" or "bdw". Each record gets a block of its own."""

    def __init__(self, clock=None, framing="rdw"):
        super().__init__(clock, framing)

    def region(self, applid="CICSA"):
        return Region(self, applid)


@dataclass
class CicsFile:
    name: str
    dataset: str
    kind: str
    key: tuple


class Region:
    """For an ESDS or an RRDS, give each change its `address`: the RBA or RRN. `backout` flags it as an undoing."""

    TYPES = {"ksds": 0xD2, "esds": 0xC5, "extended-esds": 0xE7, "rrds": 0xD9}

    def __init__(self, log, applid):
        self.log, self.applid = log, applid
        self.restart()

    def restart(self):
        """A new run, whose files must be opened again."""
        self.started, self.block = self.log.clock.tick(), 0
        self.record(1, text(" 740") + text(self.applid, 8) + text("CICSUSER"), component="LG", kind=1)

    def record(self, task, data, component="FC", kind=2):
        self.block += 1
        now = self.log.clock.tick()
        block = text(">DFH") + b"\x00\x40\x00\x01" + text(self.applid, 8) + 2 * self.started
        header = struct.pack(">III", 56 + len(data), 56, len(data)) + 2 * now + text("TRAN") + packed(task, 4)
        header += text("", 4) + struct.pack(">H", kind) + text(component) + text("", 8) + bytes(4)
        self.log.frames.append(block + struct.pack(">Q", self.block) + header + data)

    def file_control(self, task, kind, name="", body=b"", backout=False):
        self.record(task, bytes([kind, 0x4A if backout else 0x42]) + text(name, 8) + bytes(2) + body)

    def open(self, name, dataset, key=(0, 0), kind="ksds", recfm="V"):
        """Writes the tie-up. `key` is a KSDS's (offset, length)."""
        body = struct.pack(">IIIHBB", 4096, 32760, *key, self.TYPES[kind], text(recfm)[0])
        body += struct.pack(">H", len(dataset)) + text(dataset, 44) + bytes(2) + text("", 70) + bytes(2)
        self.file_control(1, 0x8F, name, body)
        return CicsFile(name, dataset, kind, key)

    def close(self, file):
        self.file_control(1, 0x8E, file.name, text("", 26) + bytes(2))

    @staticmethod
    def _keys(file, image, address):
        """The RBA field and the key."""
        if file.kind == "ksds":
            return 0, image[file.key[0] : sum(file.key)]
        return address if file.kind == "esds" else 0, address.to_bytes(8 if file.kind == "extended-esds" else 4, "big")

    def image_record(self, task, kind, file, image, address=None, backout=False):
        rba, key = self._keys(file, image, address)
        body = struct.pack(">IHxxI4x", rba, len(key), len(image)) + key + image
        self.file_control(task, kind, file.name, body, backout)

    def insert(self, task, file, image, address=None, backout=False):
        self.image_record(task, 0x83, file, image, address, backout)
        self.image_record(task, 0x84, file, image, address, backout)

    def update(self, task, file, before, after, address=None, backout=False):
        """`before` may be None, as in a log without before images."""
        if before is not None:
            self.image_record(task, 0x81, file, before, address, backout)
        self.image_record(task, 0x82, file, after, address, backout)

    def delete(self, task, file, before, address=None, backout=False, with_image=True):
        if with_image:
            self.image_record(task, 0x81, file, before, address, backout)
        rba, key = self._keys(file, before, address)
        self.file_control(task, 0x86, file.name, struct.pack(">IHH4x", rba, len(key), 0) + key, backout)

    def commit(self, task):
        self.file_control(task, 0x87)

    def rollback(self, task):
        self.file_control(task, 0x88)


class ImsLog(Log):
    """An online log, or a batch job's. `framing` is "rdw" or "bdw"."""

    def __init__(self, ims_id="IMS1", clock=None, framing="rdw", elements_pointer_at=34, token_at=16):
        super().__init__(clock, framing)
        self.ims_id, self.elements_pointer_at, self.token_at = ims_id, elements_pointer_at, token_at
        self.lsn, self.units = 1000, 0

    def record(self, body):
        """`body` runs from the type to the suffix."""
        self.lsn += 1
        self.frames.append(body + self.clock.tick() + struct.pack(">Q", self.lsn))

    def unit(self):
        self.units += 1
        return Unit(self, text(self.ims_id, 8) + struct.pack(">II", self.units, 0))

    def noise(self):
        """A record that changes nothing, but shows that the log has reached this time."""
        self.record(b"\x45\xff" + bytes(20))

    def cold_start(self):
        self.lsn = self.units = 0
        self.record(b"\x06\x00" + bytes(30))

    def checkpoint(self):
        """In a batch log, commits all that is open."""
        self.record(b"\x41\x00" + bytes(22))


def element(kind, data):
    return struct.pack(">BBH", kind, 0, len(data)) + data


class Unit:
    """`source` is DBD/SEGMENT, and `key` the concatenated key. With `split`, a call takes two records."""

    def __init__(self, log, token):
        self.log, self.token = log, token

    def _capture(self, subcode, rest=b""):
        self.log.record(bytes([0x99, subcode, 0, 1]) + self.token + bytes(8) + rest)

    def _elements(self, flags, elements):
        pointer_at = self.log.elements_pointer_at
        header = bytes([flags | 0x03, 0x80]) + bytes(pointer_at - 34) + struct.pack(">H", pointer_at + 14)
        self._capture(0x04, header + text("", 12) + elements)

    def call(self, function, source, key, data, before=None, split=False):
        database, segment = source.split("/")
        capd = bytes(8) + text("", 8) + text(database, 8) + bytes(4) + text(segment, 8) + b"\x01\x60\x00\x00"
        elements = element(0x00, capd + text(function, 4)) + element(0x08, key)
        for kind, data_type, image in ((0x10, 0, data), (0x14, 1, before and bytes(2) + before)):
            if image is not None:
                elements += element(0x0C, bytes(16) + text(segment, 8) + bytes([1, 0, data_type]) + bytes(7))
                elements += element(kind, image)
        if split:
            self._elements(0x40, elements[:50])
        self._elements(0x80 if split else 0xC0, elements[50:] if split else elements)

    def insert(self, source, key, data, **options):
        self.call("ISRT", source, key, data, **options)

    def replace(self, source, key, before, after, **options):
        self.call("REPL", source, key, after, before, **options)

    def delete(self, source, key, data=None, **options):
        self.call("DLET", source, key, data, **options)

    def cascade(self, source, key, data=None, **options):
        self.call("CASC", source, key, data, **options)

    def sets(self, name="SP01"):
        self._capture(0x30, text(name, 4))

    def rols(self, name="SP01"):
        self._capture(0x34, text(name, 4))

    def _outcome(self, code):
        self.log.record(code + bytes(self.log.token_at - 6) + self.token + bytes(12))

    def commit(self):
        self._outcome(b"\x37\x30")

    def abort(self):
        self._outcome(b"\x38\x01")

    def end_of_job(self):
        """In a batch log, commits all that is open."""
        self._capture(0x28)


class Feed:
    """The batch feed. It starts as an empty file."""

    def __init__(self, path, clock):
        self.path, self.clock = Path(path), clock
        self.path.touch()

    def _append(self, **event):
        with self.path.open("a") as file:
            file.write(json.dumps({**event, "time": self.clock.iso()}) + "\n")

    def start(self, job_id, job="NIGHTLY"):
        """Returns the job's empty ImsLog. Write it to log_path(job_id)."""
        self._append(event="start", id=job_id, job=job, log=f"batch/{job_id}.log")
        return ImsLog(job, self.clock)

    def log_path(self, job_id):
        return self.path.parent / f"batch/{job_id}.log"

    def end(self, job_id):
        self._append(event="end", id=job_id)

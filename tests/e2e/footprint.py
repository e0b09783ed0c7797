"""What a running process holds, as Linux reports it."""

import os
import re
from pathlib import Path
from typing import NamedTuple


class Footprint(NamedTuple):
    resident_mib: float
    peak_mib: float
    descriptors: int
    threads: int


def footprint(pid):
    status = dict(re.findall(r"^(\w+):\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE))
    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
    return Footprint(int(status["VmRSS"]) / 1024, int(status["VmHWM"]) / 1024, descriptors, int(status["Threads"]))

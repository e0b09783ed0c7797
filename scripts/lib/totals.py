"""Prints one line of totals for the JUnit reports named as arguments."""

import sys
from collections import Counter
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


totals = Counter(outcome(case) for path in sys.argv[1:] for case in ElementTree.parse(path).iter("testcase"))
print(f"{totals['passed']} passed, {totals['failed']} failed, {totals['skipped']} skipped")

"""Prints one line of totals for the JUnit reports named as arguments. A report that is missing counts as a failure."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def outcomes(report: Path) -> list[str]:
    return [outcome(case) for case in ElementTree.parse(report).iter("testcase")] if report.exists() else ["failed"]


totals = Counter(each for path in sys.argv[1:] for each in outcomes(Path(path)))
print(f"{totals['passed']} passed, {totals['failed']} failed, {totals['skipped']} skipped")

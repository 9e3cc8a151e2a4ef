"""Results as JUnit XML, which CI systems read."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dagwright.testing.running import Verdict

# XML 1.0 has no way to write these, not even as references.
NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass
class Suite:
    """One test file: the verdicts of its cases, or why it could not be run."""

    file: Path
    verdicts: list[tuple[str, Verdict]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def junit_xml(suites: list[Suite]) -> bytes:
    root = Element("testsuites", _totals(suites), name="dagwright")
    for suite in suites:
        file = _clean(str(suite.file))
        element = SubElement(root, "testsuite", _totals([suite]), name=file)
        if suite.problems:
            case = SubElement(element, "testcase", name="reading the file", classname=file, file=file)
            SubElement(case, "error", message=_clean(suite.problems[0])).text = _clean(
                "\n".join(suite.problems)
            )
        for name, verdict in suite.verdicts:
            seconds = f"{verdict.seconds:.3f}"
            case = SubElement(element, "testcase", name=_clean(name), classname=file, file=file, time=seconds)
            if difference := verdict.difference:
                SubElement(case, "failure", message=_clean(difference.headline)).text = _clean(
                    str(difference)
                )
    indent(root)
    xml: bytes = tostring(root, "utf-8", xml_declaration=True)
    return xml + b"\n"


def _totals(suites: list[Suite]) -> dict[str, str]:
    verdicts = [verdict for suite in suites for _, verdict in suite.verdicts]
    errors = sum(bool(suite.problems) for suite in suites)
    return {
        "tests": str(len(verdicts) + errors),
        "failures": str(sum(not verdict.passed for verdict in verdicts)),
        "errors": str(errors),
        "time": f"{sum(verdict.seconds for verdict in verdicts):.3f}",
    }


def _clean(text: str) -> str:
    return NOT_XML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)

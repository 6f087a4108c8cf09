"""The outcome of a test, and its forms: JSON, JUnit XML and the report."""

import re
from dataclasses import asdict, dataclass
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pidnn_kernel.errors import LinkError
from pidnn_kernel.files.disk import PathLike, write_file
from pidnn_kernel.trace import Trace
from pidnn_kernel.verdict import Check
from pidnn_runtime.loop.loop import Tally
from pidnn_tuner.brief.scenarios import Scenario

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True, eq=False, repr=False)
class HilResult:
    """What `hil` found.

    Attributes
    ----------
    checks : tuple of Check
    trace : Trace
        What the controller saw and did. With noise or faults, `extras` has each sensor's true value.
    tally : Tally
        The loop's counts of ticks, faults and trips.
    events : tuple of (time, text)
        What the loop reported.
    """

    plant: str
    controller: str
    controller_hash: str
    name: str
    scenario: Scenario
    via: str
    seed: int
    checks: tuple[Check, ...]
    notes: tuple[str, ...]
    trace: Trace
    tally: Tally
    injected: int
    events: tuple[tuple[float, str], ...]
    seconds: float

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def failures(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if not check.passed)

    @property
    def exit_status(self) -> int:
        """3 if the device was left without its safe values, 1 for any other failure."""
        return LinkError.exit_status if self.tally.safe is False else int(not self.passed)

    @property
    def headline(self) -> str:
        return f"{self.controller} on {self.plant}, {self.name}, via {self.via}: {self.tally.ticks:,} samples"

    def __bool__(self) -> bool:
        """So that `assert hil(...)` cannot pass by mistake."""
        return self.passed

    def __repr__(self) -> str:
        return f"<HilResult {self.headline}: {'; '.join(map(str, self.failures)) or 'passed'}>"

    def summary(self) -> dict[str, Any]:
        """Everything but the trace."""
        plain = ("plant", "controller", "controller_hash", "via", "seed", "checks", "notes", "injected", "seconds")
        return {
            "passed": self.passed,
            "scenario": self.name,
            **{key: getattr(self, key) for key in plain},
            **asdict(self.tally),
            "events": [{"time": time, "text": text} for time, text in self.events],
        }

    def save_junit(self, path: PathLike) -> None:
        """Write JUnit XML, with one test case for each check."""
        name = f"{self.plant}.{self.name}.{self.via}"
        counts = {"tests": len(self.checks), "failures": len(self.failures), "errors": 0, "time": f"{self.seconds:.3f}"}
        root = Element("testsuites")
        suite = SubElement(root, "testsuite", {key: str(value) for key, value in counts.items()}, name=name)
        for check in self.checks:
            case = SubElement(suite, "testcase", classname=name, name=check.name)
            if not check.passed:
                SubElement(case, "failure", message=str(check)).text = str(check)
        SubElement(suite, "system-out").text = "\n".join((self.headline, *self.notes))
        indent(root)
        write_file(path, _NOT_XML.sub("?", tostring(root, "unicode", xml_declaration=True)) + "\n")

    def save_report(self, path: PathLike) -> None:
        """Write the report, as one HTML page."""
        from pidnn_hil.harness.report import sections
        from pidnn_tuner.reports.page import write_page

        title = f"Test of {self.plant}"
        write_page(
            path,
            title,
            sections(self),
            passed=self.passed,
            headline=self.headline,
            checks=self.checks,
            notes=self.notes,
        )

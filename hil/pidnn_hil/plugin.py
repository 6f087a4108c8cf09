"""The pytest plugin: the fixture `hil`. Every pytest run imports this module, so it imports nothing of pidnn's yet."""

import re
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pidnn_hil.harness.result import HilResult


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pidnn", "pidnn's `hil` fixture")
    group.addoption("--pidnn-via", metavar="ROUTE", help="The route of the tests that name none. Default: sim.")
    group.addoption("--pidnn-link", metavar="FILE", help="Run the tests that name no route on this device.")
    group.addoption("--pidnn-arm", action="store_true", help="Allow writes to a real device.")
    group.addoption("--pidnn-reports", metavar="DIR", help="Write each test's report and trace here.")


class HilFixture:
    """`pidnn.hil`, which also fails the test if a check fails. Files are looked for beside the test first."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._request, self._calls = request, count(1)

    def __call__(
        self, plant: Any, controller: Any, scenario: Any = None, *, check: bool = True, **options: Any
    ) -> "HilResult":
        __tracebackhide__ = True
        from pidnn_hil.harness.hil import hil
        from pidnn_kernel.errors import PidnnError

        config = self._request.config
        if "arm" in options:
            pytest.fail("a test cannot arm a device by itself. Run pytest with --pidnn-arm.", pytrace=False)
        if "link" in options:
            options["link"] = self._beside(options["link"])
        elif "via" not in options:
            options |= {"via": config.getoption("pidnn_via"), "link": config.getoption("pidnn_link")}
        arm = bool(config.getoption("pidnn_arm") and options.get("link") and options.get("via") in (None, "cortex-m4"))
        if arm and hasattr(config, "workerinput"):
            pytest.fail("tests in parallel would drive one device at once. Add -n 0.", pytrace=False)
        try:
            result = hil(*map(self._beside, (plant, controller, scenario)), arm=arm, **options)
        except PidnnError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if folder := config.getoption("pidnn_reports"):
            name = re.sub(r"[^\w.-]+", "_", self._request.node.nodeid)[-200:] + f"-{next(self._calls)}"
            result.trace.save(Path(folder, f"{name}.csv"))
            result.save_report(Path(folder, f"{name}.html"))
        if check and not result.passed:
            pytest.fail("\n  ".join([result.headline, *map(str, result.failures)]), pytrace=False)
        return result

    def _beside(self, file: Any) -> Any:
        if isinstance(file, str | Path) and (near := self._request.path.parent / file).is_file():
            return near
        return file


@pytest.fixture
def hil(request: pytest.FixtureRequest) -> HilFixture:
    """Run `pidnn.hil(plant, controller, scenario, ...)`, and fail the test if the verdict fails."""
    return HilFixture(request)

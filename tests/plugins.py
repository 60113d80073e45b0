"""What lets CI run the suite in two settings, with each test passing in exactly one."""

import pytest


class NoSkips:
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        return _unless_skipped((yield))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self):
        return _unless_skipped((yield))


def _unless_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"A test may not skip here: {report.longrepr}"
    return report


class Passed:
    """Keeps the names of the tests that have passed in a file. Only one of xdist's processes `writes` it."""

    def __init__(self, path, writes):
        self.path, self.writes = path, writes
        self.names = set(path.read_text().splitlines()) if path.exists() else set()

    def pytest_collection_modifyitems(self, config, items):
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in self.names])
        items[:] = [item for item in items if item.nodeid not in self.names]

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.names.discard(report.nodeid)
        elif report.when == "call" and (report.passed or hasattr(report, "wasxfail")):
            self.names.add(report.nodeid)

    def pytest_sessionfinish(self):
        if self.writes:
            self.path.write_text("".join(f"{name}\n" for name in sorted(self.names)))

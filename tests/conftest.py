import faulthandler
import os
from pathlib import Path

from hypothesis import HealthCheck, settings

# onnxruntime reads this when it starts, and some tests start it themselves.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Every run draws the same examples, and none fails because a kernel or a JVM is warming up.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.data_too_large],
)
settings.load_profile("seeded")


def pytest_sessionstart():
    # The JVM of the PMML engines needs the signal handlers that faulthandler would take back.
    faulthandler.disable()


def pytest_runtest_logreport(report):
    """List the tests that skip in the file DEFERRED_TESTS, for .ci/run to run them later."""
    if report.skipped and (path := os.environ.get("DEFERRED_TESTS")):
        with Path(path).open("a", encoding="utf-8") as deferred:
            print(report.nodeid, file=deferred)

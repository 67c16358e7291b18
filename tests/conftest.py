import faulthandler
import os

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


def pytest_terminal_summary(terminalreporter, config):
    # With several workers, pytest does not count the tests that it deselects.
    if config.option.markexpr == "not slow":
        terminalreporter.write_line("Tests marked slow were left out. `pytest -m slow` runs them.")

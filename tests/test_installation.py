"""The product in the surroundings that it is really run in."""

import os
import shutil
import subprocess
import sys

import pytest

from scorewright import AdjustedProbability
from tests.cli.running import run
from tests.samples import LOANS, loans
from tests.support import ROOT, require

BUILD = ("build", LOANS, "--target", "outcome", "--folds", "0", "--out")


def checked(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
def test_a_wheel_runs_the_main_job_in_a_clean_environment(tmp_path):
    checked(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    checked(scripts / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    checked(scripts / "pip", "install", "--no-compile", *tmp_path.glob("*.whl"))
    printed = checked(scripts / "scorewright", *BUILD, "out", cwd=tmp_path)
    assert "Compiling kernels" in printed
    assert "model.pmml was not run" in printed  # the Java engines are extras
    assert "agreed" in printed
    assert (tmp_path / "out" / "report.html").exists()


def test_scoring_needs_no_folder_to_cache_kernels_in(tmp_path):
    AdjustedProbability().fit(*loans()).model_.save(tmp_path / "model.json")
    arguments = ("score", tmp_path / "model.json", LOANS)
    # Permissions do not stop root, so numba is left only a place that cannot exist.
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "model.json" / "cache"),
    }
    printed = checked(sys.executable, "-m", "scorewright", *arguments, env=os.environ | nowhere)
    assert printed == run(*arguments).out


@pytest.mark.slow
def test_the_main_job_opens_no_network_connection(tmp_path):
    require(shutil.which("strace"), "needs strace")
    trace = ("strace", "-f", "--seccomp-bpf", "-o", tmp_path / "calls")
    calls = "trace=connect,sendto,sendmsg,sendmmsg,execve"
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    checked(
        *trace, "-e", calls, sys.executable, "-m", "scorewright", *BUILD, tmp_path, env=environment
    )
    made = (tmp_path / "calls").read_text()
    assert "execve" in made
    assert "AF_INET" not in made


def test_settings_of_the_environment_cause_no_traceback(tmp_path):
    features, outcome = loans()
    features = features.rename({features.columns[1]: "年齢"})
    AdjustedProbability().fit(features, outcome).model_.save(model := tmp_path / "model.json")
    features.write_csv(tmp_path / "rows.csv")

    def ended(*arguments, **settings):
        command = [sys.executable, "-m", "scorewright", *arguments]
        return subprocess.run(command, env=os.environ | settings, capture_output=True)

    assert ended("bins", model, PYTHONIOENCODING="cp1252").stdout.decode() == run("bins", model).out
    refused = ended("score", model, tmp_path / "rows.csv", NUMBA_DISABLE_JIT="1")
    assert (refused.returncode, refused.stderr.count(b"\n")) == (2, 1)
    assert b"unset NUMBA_DISABLE_JIT" in refused.stderr

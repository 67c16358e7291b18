"""Every example in the README and the manual runs, and every link leads somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.cli.running import run
from tests.support import ROOT, require, require_extra

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("specs/*.md")])
JAVA_PACKAGES = ("jpmml_evaluator", "pypmml", "pyspark")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith("scorewright ")]


def pages(has_examples=lambda page: True):
    return [
        pytest.param(
            page, id=str(page.relative_to(ROOT)), marks=[pytest.mark.slow] * (page.stem == "spark")
        )
        for page in filter(has_examples, PAGES)
    ]


@pytest.fixture
def in_new_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", pages(lambda page: blocks(page, "python")))
def test_python_examples_run(page, in_new_folder):
    script = "\n".join(blocks(page, "python"))
    for package in JAVA_PACKAGES:
        if re.search(rf"^(from|import) {package}", script, re.M):
            if package == "pyspark":
                require_extra(package)
            require(find_spec(package) and shutil.which("java"), f"needs {package} and Java")
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", pages(commands))
def test_commands_run(page, in_new_folder):
    for _, *arguments in commands(page):
        result = run(*arguments)
        require("was not run in any engine" not in result.out or not result.status, result.out)
        assert result.status == 0, (arguments, result.err)


def test_the_example_of_settings_fits(in_new_folder, tmp_path):
    (settings,) = blocks(ROOT / "docs" / "scorecard.md", "toml")
    (tmp_path / "bins.toml").write_text(settings, encoding="utf-8")
    fit = "fit examples/loans.csv --target outcome --positive bad --reasons 1 --config bins.toml"
    assert run(*fit.split(), "--out", "model.json").status == 0
    assert "Applicant is young" in run("show", "model.json").out


def test_links_lead_to_files():
    for page in PAGES:
        targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
        assert [target for target in targets if not (page.parent / target).exists()] == [], page

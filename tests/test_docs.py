"""Every example in the README and the manual runs, and every link leads somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.cli.running import run
from tests.support import ROOT, require

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("specs/*.md")])
JAVA_PACKAGES = ("jpmml_evaluator", "pypmml", "pyspark")
RELEASE = "1311118"  # the commit of 0.1.0
RELEASED_PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("guide", "scorecard", "report", "monitoring", "large-data")),
    *(f"docs/{name}.md" for name in ("additive", "resampling", "cascade", "sequence")),
    *(f"docs/{name}.md" for name in ("onnx", "pmml", "sql", "spark")),
]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def commands(text):
    lines = "".join(blocks(text, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith("scorewright ")]


def pages(has_examples):
    return [
        pytest.param(
            text, id=str(page.relative_to(ROOT)), marks=[pytest.mark.slow] * (page.stem == "spark")
        )
        for page in PAGES
        if has_examples(text := page.read_text(encoding="utf-8"))
    ]


def run_python(text):
    script = "\n".join(blocks(text, "python"))
    for package in JAVA_PACKAGES:
        if re.search(rf"^(from|import) {package}", script, re.M):
            require(find_spec(package) and shutil.which("java"), f"needs {package} and Java")
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def run_commands(text):
    for _, *arguments in commands(text):
        result = run(*arguments)
        require("was not run in any engine" not in result.out or not result.status, result.out)
        assert result.status == 0, (arguments, result.err)


@pytest.fixture
def in_new_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("text", pages(lambda text: blocks(text, "python")))
def test_python_examples_run(text, in_new_folder):
    run_python(text)


@pytest.mark.parametrize("text", pages(commands))
def test_commands_run(text, in_new_folder):
    run_commands(text)


@pytest.mark.slow
@pytest.mark.parametrize("page", RELEASED_PAGES)
def test_the_released_examples_still_run(page, in_new_folder):
    show = ["git", "-C", ROOT, "show", f"{RELEASE}:{page}"]
    shown = shutil.which("git") and subprocess.run(show, capture_output=True, encoding="utf-8")
    if not shown or shown.returncode:
        pytest.skip(f"needs a git checkout that has commit {RELEASE}")
    assert blocks(shown.stdout, "python")
    run_commands(shown.stdout)
    run_python(shown.stdout)


def test_the_example_of_settings_fits(in_new_folder, tmp_path):
    (settings,) = blocks((ROOT / "docs" / "scorecard.md").read_text(encoding="utf-8"), "toml")
    (tmp_path / "bins.toml").write_text(settings, encoding="utf-8")
    fit = "fit examples/loans.csv --target outcome --positive bad --reasons 1 --config bins.toml"
    assert run(*fit.split(), "--points", 600, "--out", "model.json").status == 0
    assert "Applicant is young" in run("show", "model.json").out


def test_links_lead_to_files():
    for page in PAGES:
        targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
        assert [target for target in targets if not (page.parent / target).exists()] == [], page

"""The benchmarks still fit the code, and the manual shows what their CSVs hold."""

import ast
import shutil
from importlib import import_module

import pandas as pd
import pytest

from benchmarks.__main__ import MODULES
from benchmarks.publishing import DOCS, PAGES, publish
from benchmarks.results import Results
from benchmarks.timing import Cost
from tests.support import ROOT, require_extra


def test_every_name_that_they_import_from_the_product_exists():
    """This needs none of the peers, which importing the suites would."""
    sources = (ast.parse(path.read_bytes()) for path in (ROOT / "benchmarks").rglob("*.py"))
    imports = [n for tree in sources for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)]
    for line in imports:
        if line.module.startswith("scorewright") and line.module != "scorewright.spark":
            module = import_module(line.module)
            assert [name.name for name in line.names if not hasattr(module, name.name)] == []


@pytest.mark.parametrize("suite", PAGES)
def test_a_pages_table_is_that_of_its_csv(suite, tmp_path):
    docs = shutil.copytree(DOCS, tmp_path / "docs")
    rows = pd.read_csv(DOCS / "figures" / f"{suite}.csv")
    publish(suite, Results("", list(rows), rows.itertuples(index=False)), docs)
    pages = (folder / f"{suite}.md" for folder in (docs, DOCS))
    written, committed = (page.read_text(encoding="utf-8") for page in pages)
    assert written == committed


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # the peers' own
def test_every_suite_imports_and_every_race_runs_on_a_tiny_table(tmp_path, monkeypatch):
    require_extra("lightgbm", "bench")
    require_extra("pyspark")
    suites = {name: import_module(module) for name, module in MODULES.items()}

    def untimed(job, *_, **__):
        job()
        return Cost(1.0, 0.0)

    def not_started(*_, **__):
        return Cost(1.0, 0.0)

    tiny = {"SHAPES": {"Narrow": (4, 2)}, "ROWS": (1, 300), "FITTED_ROWS": 500}
    monkeypatch.setattr("benchmarks.engines.process_cost", not_started)
    for name, value in (tiny | {"cost": untimed, "command_cost": not_started}).items():
        monkeypatch.setattr(suites["interfaces"], name, value)
    docs = shutil.copytree(DOCS, tmp_path / "docs")
    for results in suites["interfaces"].results():
        publish("interfaces", results, docs)
    found, published = (pd.read_csv(d / "figures" / "interfaces.csv") for d in (docs, DOCS))
    assert list(found) == list(published)
    assert set(found["job"]) | {"JPMML"} == set(published["job"])


@pytest.mark.parametrize("old", ["", "old\n"])
def test_a_published_table_replaces_its_own_and_shows_no_goal(tmp_path, old):
    page = tmp_path / "benchmarks.md"
    other = "<!-- Other -->\nkept\n<!-- end -->\n"
    page.write_text(f"<!-- Fits (all) -->\n{old}<!-- end -->\n{other}")
    lines = [("fit", "3 ms, missed", "2x, missed")]
    publish("shapes", Results("Fits (all)", ("job", "ours", "goal"), lines), tmp_path)
    table = "| job | ours |\n| --- | --- |\n| fit | 3 ms |\n"
    assert page.read_text() == f"<!-- Fits (all) -->\n\n{table}\n<!-- end -->\n{other}"

"""What several test files need: the public data sets, and a way to ask for what may be absent."""

import json
import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def require(present, reason):
    """Skip visibly unless `present`. In CI everything must be there, so the test fails instead."""
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def require_extra(package, extra="slow"):
    """Require a package that the extra `test` lacks. Only a test marked `slow` may do so."""
    require(find_spec(package), f"{package} is not installed; it comes with the extra {extra!r}")


def shared_path(*parts):
    """A file of the reference material that lies beside the checkout."""
    path = SHARED.joinpath(*parts)
    require(path.exists(), f"{path} is absent")
    return path


class DataSet(NamedTuple):
    """A public data set. For a sequence, `target` is a list and `outcome` a table."""

    path: Path
    target: str | list[str]
    positive_class: str | int | None
    features: pl.DataFrame
    outcome: pl.Series | pl.DataFrame


def data_set_names(*tasks):
    """Names to parametrize over: those of the given `tasks`, or all.

    Without the data there is one name, so that its absence shows as a skip or a failure.
    """
    if not (SHARED / "data" / "index.json").exists():
        return ["absent"]
    return [name for name, entry in _index().items() if not tasks or entry["task"] in tasks]


def load_data_set(name):
    entry = _index()[name]
    path = shared_path("data", entry["file"])
    table = pl.read_csv(path, infer_schema_length=None)
    target = entry.get("target") or entry["targets"]
    features = table.drop(target).drop(entry.get("ignore", []))
    return DataSet(path, target, entry.get("positive_class"), features, table[target])


@cache
def _index():
    return json.loads(shared_path("data", "index.json").read_text(encoding="utf-8"))

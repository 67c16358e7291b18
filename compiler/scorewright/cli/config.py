"""The TOML file of settings for columns: reading it, and writing a model's bins as one."""

import re
import tomllib
from itertools import chain
from pathlib import Path
from typing import Any

import click
import tomli_w

from scorewright.io import check_output
from scorewright.ir.bins import value_text
from scorewright.ir.description import ColumnCounts
from scorewright.ir.model import Model
from scorewright.trainers.binning.controls import Control, as_control
from scorewright_runtime import InputError
from scorewright_runtime.files import write_whole
from scorewright_runtime.ir.nodes import Cut

_NUMBER = re.compile(r"[^a-zA-Z]*[0-9][^a-zA-Z]*")


def read_config(path: Path) -> dict[str, Control]:
    try:
        contents = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        columns = contents.pop("columns", {})
        if contents or not isinstance(columns, dict):
            raise InputError("settings belong under [columns.NAME]")
        return {name: as_control(name, settings) for name, settings in columns.items()}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def write_bins(model_file: Path, out: Path | None) -> None:
    columns = Model.read(model_file).description.columns
    text = tomli_w.dumps({"columns": {c.bins.column: _settings(c) for c in columns}})
    if out is None:
        click.echo(text.encode(), nl=False)  # TOML is UTF-8, whatever the terminal is
        return
    check_output(out, [model_file])
    write_whole(out, text.encode())


def _settings(column: ColumnCounts) -> dict[str, Any]:
    """The column's bins, with those of its earlier settings that fixed bins leave open."""
    settled = ("type", "cuts", "groups", "min_bin_size", "max_bins")
    kept = {name: value for name, value in column.settings.items() if name not in settled}
    if isinstance(column.bins, Cut):
        found = {value_text(value): value for value in column.bins.specials}
        return {"cuts": column.bins.edges, **({"specials": found} if found else {}), **kept}
    # Said of words, the type would keep apart the spellings that the first fit joined.
    texts = [value for value in chain(*column.bins.groups) if isinstance(value, str)]
    is_text = column.settings.get("type") == "string" or any(map(_NUMBER.fullmatch, texts))
    return {**({"type": "string"} if is_text else {}), "groups": column.bins.groups, **kept}

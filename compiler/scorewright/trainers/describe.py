"""Gathers a fit's facts, and moves its counts to the bins that the finished program has."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from sklearn.base import BaseEstimator

from scorewright.ir.bins import BinnedColumn, codes_in
from scorewright.ir.description import Counts
from scorewright.ir.model import Description, Model
from scorewright.trainers.screening import leak_warnings
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.ir.nodes import Bins
from scorewright_runtime.ir.program import Program


def described(
    program: Program,
    method: str,
    settings: Mapping[str, Any],
    total_weight: float,
    columns: Iterable[BinnedColumn],
    left_out: Mapping[str, str],
    **facts: Any,
) -> Model:
    """The model, with the facts of every fit and further `facts` of a `Description`."""
    used = program.used_names
    kept = [column for column in columns if column.name in used]
    facts["counts"] = (*column_counts(program, kept), *facts.get("counts", ()))
    leaks = (text for column in kept for text in leak_warnings(column.name, column.counts))
    facts.setdefault("warnings", tuple(leaks))
    description = Description(
        method=method,
        settings=as_json(_parameters(settings)),
        total_weight=float(total_weight),
        left_out={
            column.name: left_out.get(column.name, "adds nothing to the other columns")
            for column in program.inputs
            if column.name not in used
        },
        **facts,
    )
    return Model(program, description)


def column_counts(program: Program, columns: Iterable[BinnedColumn]) -> Iterator[Counts]:
    """The counts in the program's bins, which the passes may have joined, of each column."""
    nodes = {(node.column, type(node)): node for node in program.nodes if isinstance(node, Bins)}
    for bins, counts in columns:
        node = nodes.get((bins.column, type(bins)))
        if node and (codes := codes_in(bins, node)) is not None:
            yield Counts.of((node.name,), moved(counts, [codes], [node.size]))


def moved(cells: Floats, new_codes: Sequence[Integers], sizes: Sequence[int]) -> Floats:
    """Add up a table's cells (rows) by the new codes of each of its keys."""
    total = np.zeros((np.prod(sizes), cells.shape[1]))
    np.add.at(total, np.ravel_multi_index(np.ix_(*new_codes), sizes).ravel(), cells)
    return total


def as_json(setting: Any) -> Any:
    """A setting as a file gives it back."""
    return msgspec.json.decode(msgspec.json.encode(setting, enc_hook=_plain))


def _parameters(settings: Mapping[str, Any]) -> dict[str, Any]:
    # The number of threads changes nothing, so it must not change the file.
    kept = {name: value for name, value in settings.items() if name != "n_jobs"}
    if isinstance(kept.get("cv"), Iterable):
        kept["cv"] = "given splits"  # which list rows
    return {name: _without_models(value) for name, value in kept.items()}


def _without_models(setting: Any) -> Any:
    if isinstance(setting, Mapping):
        return {str(key): _without_models(value) for key, value in setting.items()}
    if isinstance(setting, list | tuple):
        return list(map(_without_models, setting))
    return {"model": setting.sha256} if hasattr(setting, "sha256") else setting


def _plain(setting: Any) -> Any:
    if isinstance(setting, BaseEstimator):
        return {"class": type(setting).__name__, **_parameters(setting.get_params(deep=False))}
    if hasattr(setting, "tolist"):  # NumPy's numbers and arrays, and pandas's
        return setting.tolist()
    return type(setting).__name__  # a repr could hold an address, or rows of data

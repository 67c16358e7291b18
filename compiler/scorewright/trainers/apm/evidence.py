"""From the `evidence` parameter to terms."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from scorewright.binning.bins import BinnedColumn
from scorewright.binning.supervised import quantiles_and_steps
from scorewright.trainers.additive import ColumnRules
from scorewright.trainers.additive.source import InMemory, Source
from scorewright.trainers.apm.inner_models import model_terms
from scorewright.trainers.apm.terms import Term, column_term, pair_term
from scorewright.trainers.builder import ProgramBuilder
from scorewright.trainers.folds import Folds
from scorewright.trainers.grid import Binning
from scorewright_runtime.errors import InputError
from scorewright_runtime.nodes import AnyNode, Bins

_FINE_BINS_IN_A_BIN = 8


class Evidence(NamedTuple):
    """The terms, and the inner models' nodes that they read.

    `free_columns` are those that a pair may use, by their term's position.
    """

    terms: list[Term]
    nodes: list[AnyNode]
    free_columns: dict[int, BinnedColumn]
    left_out: dict[str, str]


def collect_evidence(
    items: Sequence[Any] | None,
    source: Source,
    folds: Folds,
    rules: ColumnRules,
    max_bins: int,
) -> Evidence:
    names = [column.name for column in source.inputs]
    singles, doubles, models = _by_kind(names if items is None else items)
    named = {*singles, *(name for pair in doubles for name in pair)}
    if unknown := named.difference(names):
        raise InputError(f"evidence names {min(map(str, unknown))!r}, which is not a column")
    merge = partial(quantiles_and_steps, most=max_bins)
    binning = Binning(_FINE_BINS_IN_A_BIN * max_bins, merge, rules.controls)
    grid = source.grid([column for column in source.inputs if column.name in named], binning)
    weak = rules.weak_columns(grid.columns)
    usable = {column.name: column for column in grid.columns if column.name not in weak}

    terms: list[Term] = []
    free_columns = {}
    for column in (usable[name] for name in dict.fromkeys(singles) if name in usable):
        codes, chain = rules.shape(*column)
        column = column.joined(codes)
        if not len(chain):
            free_columns[len(terms)] = column
        is_ordered = rules.is_ordered(column.bins)
        terms.append(column_term(column, max_bins, is_ordered=is_ordered, chain=chain))
    constrained = {term.item for term in terms if len(term.chain)}
    joint = [pair_term(usable[a], usable[b]) for a, b in doubles if {a, b} <= usable.keys()]
    builder = ProgramBuilder(source.inputs)
    for number, model in enumerate(models, 1):
        if not isinstance(source, InMemory):
            raise InputError("a model as evidence needs the whole table in memory")
        terms += model_terms(model, f"model {number}", source.data, folds, builder, max_bins)

    read_again = [*builder.nodes, *(bins for term in joint for bins in term.bins)]
    if undone := constrained & {node.column for node in read_again if isinstance(node, Bins)}:
        raise InputError(f"column {min(undone)!r} has a trend, which other evidence would undo")
    unlisted = {name: "is not in `evidence`" for name in names if name not in named}
    return Evidence(terms + joint, builder.nodes, free_columns, grid.left_out | weak | unlisted)


def _by_kind(items: Sequence[Any]) -> tuple[list[str], list[Sequence[str]], list[Any]]:
    singles = [item for item in items if isinstance(item, str)]
    doubles: list[Sequence[str]] = [item for item in items if isinstance(item, tuple | list)]
    if odd := [pair for pair in doubles if len(pair) != 2]:
        raise InputError(f"a pair in evidence needs two column names, not {odd[0]!r}")
    return singles, doubles, [item for item in items if not isinstance(item, str | tuple | list)]

"""Lets one of scorewright's own programs read raw columns, through the transforms before it."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from scorewright.importers.columns import BinnedColumns, inputs_of
from scorewright.importers.features import Feature, is_missing
from scorewright.importers.terms import unsupported
from scorewright.ir.builder import ProgramBuilder
from scorewright.ir.passes import simplify
from scorewright_runtime.arrays import Array
from scorewright_runtime.ir.intervals import as_intervals
from scorewright_runtime.ir.nodes import MISSING, UNSEEN, Bins, Cut, Ramp, Recode, renamed
from scorewright_runtime.ir.program import Input, Program


def behind(
    program: Program, features: Sequence[Feature], names: Sequence[str]
) -> tuple[Program, list[Feature]]:
    """The program of the raw columns `names`, given its inputs, and every feature that it uses."""
    if program.sequence:
        raise unsupported("a pipeline that ends in a model of a sequence")
    feature_of = dict(zip(program.input_names, features, strict=True))
    codes = {
        node.name: codes_of(node, program.input_named[node.column], feature_of[node.column])
        for node in program.nodes
        if isinstance(node, Bins)
    }
    seen = [*features, *codes.values()]
    builder = ProgramBuilder(inputs_of(names, seen))
    columns = BinnedColumns(builder, dict.fromkeys(codes.values(), ()), in_order=False)
    new_names: dict[str, str] = {}
    for node in program.nodes:
        if isinstance(node, Ramp):
            raise unsupported("a pipeline that ends in a program with a ramp")
        if isinstance(node, Bins):
            feature = codes[node.name]
            table = tuple(columns.values(feature).astype(np.int64).tolist())
            node = Recode(node.name, (columns.key(feature.column),), table, node.size)
        else:
            node = renamed(node, new_names)
        new_names[node.name] = builder.add(node)
    targets = [renamed(target, new_names) for target in program.targets]
    further = program.outputs[len(program.target_outputs) :]
    outputs = [replace(renamed(output, new_names), name=output.role) for output in further]
    return simplify(Program.of(builder.inputs, builder.nodes, targets, outputs)), seen


def codes_of(node: Bins, column: Input, feature: Feature) -> Feature:
    """The code that a node gives to a feature."""
    if not isinstance(node, Cut):
        codes = column.codes(node) if column.kind == "string" else node.code_of_category()
        coded = feature.coded(codes, unseen=len(codes))
        return coded.looked_up([*codes.values(), UNSEEN], missing=MISSING)
    edges, by_interval = as_intervals(node)

    def code(values: Array) -> Array:
        found = np.take(by_interval, np.searchsorted(edges, values.astype(np.float64), "right"))
        return np.where(is_missing(values), MISSING, found)

    return feature.stepping(code, node.edges, node.specials)

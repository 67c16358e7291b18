"""Rewrites that make a program smaller and faster. None changes a bit of any output."""

from msgspec.structs import replace

from scorewright.passes.bins import merge_equal_bins, share_bins
from scorewright.passes.folding import add_lookups, fold_recodes
from scorewright.passes.pruning import drop_unused, merge_duplicates
from scorewright_runtime.program import Program

__all__ = ["PASSES", "simplify"]

PASSES = (
    drop_unused,
    merge_duplicates,
    share_bins,
    fold_recodes,
    add_lookups,
    drop_unused,
    merge_equal_bins,
)


def simplify(program: Program) -> Program:
    """Run every pass in order. Making a `Program` of each result checks it."""
    for rewrite in PASSES:
        nodes = tuple(rewrite(program))
        if nodes != program.nodes:
            program = replace(program, nodes=nodes)
    return program

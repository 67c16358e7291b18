"""Passes that remove nodes."""

from collections.abc import Iterator

from msgspec.structs import astuple

from scorewright_runtime.nodes import AnyNode, needed_for, operands, renamed
from scorewright_runtime.program import Program


def drop_unused(program: Program) -> list[AnyNode]:
    """Keep only the nodes that an output depends on."""
    return needed_for(program.nodes, program.roots)


def merge_duplicates(program: Program) -> Iterator[AnyNode]:
    """Let the first of several equal nodes stand for the others, unless an output names them."""
    roots = set(program.roots)
    first_like: dict[object, str] = {}
    stand_ins: dict[str, str] = {}
    for node in program.nodes:
        if not stand_ins.keys().isdisjoint(operands(node)):
            node = renamed(node, stand_ins)
        first = first_like.setdefault((type(node), astuple(node)[1:]), node.name)
        if first == node.name or node.name in roots:
            yield node
        else:
            stand_ins[node.name] = first

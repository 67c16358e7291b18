"""Passes that remove nodes."""

from collections.abc import Iterator

from msgspec.structs import replace

from scorewright_runtime.nodes import AnyNode, needed_for, renamed
from scorewright_runtime.program import Program


def drop_unused(program: Program) -> list[AnyNode]:
    """Keep only the nodes that an output depends on."""
    return needed_for(program.nodes, program.roots)


def merge_duplicates(program: Program) -> Iterator[AnyNode]:
    """Let the first of several equal nodes stand for the others, unless an output names them."""
    roots = set(program.roots)
    first_like: dict[AnyNode, str] = {}
    stand_ins: dict[str, str] = {}
    for original in program.nodes:
        node = renamed(original, stand_ins)
        first = first_like.setdefault(replace(node, name=""), node.name)
        if first == node.name or node.name in roots:
            yield node
        else:
            stand_ins[node.name] = first

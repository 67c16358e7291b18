"""The dense tables of `Lookup` and `Recode`, as arrays with an axis for each key."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from scorewright_runtime.arrays import Array
from scorewright_runtime.nodes import Lookup, Recode


def table_of(node: Lookup | Recode, sizes: Mapping[str, int]) -> Array:
    return np.array(node.table).reshape([sizes[key] for key in node.keys])


def with_table(node: Lookup | Recode, keys: Sequence[str], table: Array) -> Lookup | Recode:
    return replace(node, keys=tuple(keys), table=tuple(table.ravel().tolist()))

"""Reads Parquet, whose columns bring their own names and types."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from scorewright.tables.source import Block, Source, numbered
from scorewright_runtime.errors import InputError

_BLOCK_CELLS = 2**22


class Parquet(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            self._schema, self.rows = file.schema_arrow, int(file.metadata.num_rows)
        self.names, self.cells = self._schema.names, self.rows * len(self._schema)

    def blocks(self, positions: Sequence[int], numbers: Collection[int] = ()) -> Iterator[Block]:
        names = [self.names[position] for position in positions]
        distinct = list(dict.fromkeys(names))
        row = 1
        with self._open() as file:
            batches = file.iter_batches(_BLOCK_CELLS // (len(distinct) + 1), columns=distinct)
            if not self.rows:
                batches = [pa.Table.from_batches([], self._schema).select(distinct)]
            for batch in batches:
                frame = pl.DataFrame(batch)
                yield Block([frame[name] for name in names], numbered(row, len(batch)))
                row += len(batch)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            # With a buffer, Arrow holds a page of each column and not a whole row group.
            with pa.OSFile(bytes(self.path)) as file:
                yield pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{self.path} cannot be read as Parquet: {cause}") from None

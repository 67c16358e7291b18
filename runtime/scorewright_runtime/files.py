"""Outputs that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds."""
    final = Path(path).resolve()
    draft = final.with_name(f".{secrets.token_hex(4)}.{final.name}")
    try:
        draft.touch(exist_ok=False)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(final)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: str | os.PathLike[str], contents: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(contents)

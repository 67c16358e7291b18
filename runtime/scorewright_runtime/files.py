"""Outputs that appear whole or not at all."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds.

    The new file gets the mode and group of the one that it replaces, and is private until then.
    """
    final = Path(path).resolve()
    draft = final.with_name(f".{secrets.token_hex(4)}.{final.name}")
    earlier = final.stat() if final.exists() else None
    try:
        draft.touch(0o600 if earlier else 0o666, exist_ok=False)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if earlier:
            _inherit_access(draft, earlier)
        draft.replace(final)
    except OSError as error:
        if error.filename == str(draft) or (error.errno in _NO_ROOM and not error.filename):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: str | os.PathLike[str], contents: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(contents)


def _inherit_access(draft: Path, earlier: os.stat_result) -> None:
    mode = stat.S_IMODE(earlier.st_mode)
    if draft.stat().st_gid != earlier.st_gid:
        try:
            os.chown(draft, -1, earlier.st_gid)
        except OSError:  # what one group was allowed must not pass to another
            mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # some file systems have no modes
        draft.chmod(mode)

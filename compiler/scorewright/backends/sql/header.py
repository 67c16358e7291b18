"""The comment on a file's first line, which tells a verifier how to run the query below it."""

import json

import msgspec

from scorewright_runtime import InputError

_PREFIX = "-- scorewright "


class Header(msgspec.Struct, frozen=True):
    """A query's options and origin. `table` holds the parts of the table's name."""

    dialect: str
    table: tuple[str, ...]
    keep: tuple[str, ...]
    model_sha256: str = ""
    version: str = ""

    def line(self) -> str:
        # ASCII JSON holds no line break. Spark would fill in ${...} even in a comment.
        return _PREFIX + json.dumps(msgspec.to_builtins(self)).replace("$", r"\u0024")


def read_header(query: str) -> Header:
    first_line = query.partition("\n")[0]
    try:
        return msgspec.json.decode(first_line.removeprefix(_PREFIX), type=Header)
    except msgspec.DecodeError:
        raise InputError(
            f"the first line must be the comment `{_PREFIX}{{...}}` that export wrote"
        ) from None

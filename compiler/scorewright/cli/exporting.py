"""The `export` command."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from scorewright.api import to_onnx, to_pmml, to_sql
from scorewright.cli.terminal import note, say
from scorewright.tables import check_output
from scorewright_runtime import InputError, Model, load
from scorewright_runtime.files import write_whole


class _Format(NamedTuple):
    compile: Callable[..., bytes]
    options: tuple[str, ...]


def export(model_file: Path, out: Path, options: Mapping[str, Any]) -> None:
    check_output(out, [model_file])
    contents = compiled(load(model_file), out, options)
    write_whole(out, contents)
    say(f"Wrote {out}")


def compiled(model: Model, path: Path, options: Mapping[str, Any]) -> bytes:
    """The model in the format that the name of `path` says."""
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(f"cannot write {path}: its name must end in one of {', '.join(_FORMATS)}")
    if foreign := options.keys() - _FORMATS[suffix].options:
        raise InputError(f"--{min(foreign).replace('_', '-')} does not apply to a {suffix} file")
    return _FORMATS[suffix].compile(model, **options)


def _onnx(model: Model, **options: Any) -> bytes:
    return to_onnx(model, **options).SerializeToString()


def _pmml(model: Model, pmml_version: Any = "4.4", pmml_form: Any = "auto") -> bytes:
    from scorewright.backends.pmml import dropped_outputs

    text = to_pmml(model, pmml_version, form=pmml_form)
    if dropped := dropped_outputs(model.program, pmml_version):
        note(f"warning: PMML {pmml_version} cannot hold these outputs: {', '.join(dropped)}")
    return text.encode()


def _sql(model: Model, **options: Any) -> bytes:
    return to_sql(model, **options).encode()


_FORMATS = {
    ".onnx": _Format(_onnx, ("inputs", "float32")),
    ".pmml": _Format(_pmml, ("pmml_version", "pmml_form")),
    ".sql": _Format(_sql, ("dialect", "table", "keep")),
}

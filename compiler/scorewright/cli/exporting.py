"""The `export` command."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scorewright.backends import BACKENDS, PMML, backend_for
from scorewright.cli.terminal import note, say
from scorewright.io import check_output
from scorewright_runtime import InputError, Model
from scorewright_runtime.files import write_whole


def export(model_file: Path, out: Path, options: Mapping[str, Any]) -> None:
    check_output(out, [model_file])
    backend, model = backend_for(out), Model.read(model_file)
    for option in (option for other in BACKENDS for option in other.options):
        if option.name in options and option not in backend.options:
            raise InputError(f"{option.flag} does not apply to a {backend.suffix} file")
    write_whole(out, backend.export(model, options))
    if backend is PMML:
        from scorewright.backends.pmml.document import dropped_outputs

        if dropped := dropped_outputs(model.program, version := options.get("version", "")):
            note(f"warning: PMML {version} cannot hold these outputs: {', '.join(dropped)}")
    say(f"Wrote {out}")

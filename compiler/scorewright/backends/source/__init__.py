"""The source back end: one file with no dependency that scores a row. See specs/source.md."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from scorewright.backends.provenance import Provenance
from scorewright.backends.samples import sample_rows
from scorewright.backends.source.languages import LANGUAGES, Language, LanguageName
from scorewright.backends.source.lowering import Lowering
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.program import Label

_MAX_SELF_TEST_ROWS = 16
_MAX_SELF_TEST_CELLS = 20_000
_PROVENANCE = re.compile(rb"(?:#|//) scorewright (.*)")

_TEMPLATES = Environment(
    loader=PackageLoader(__name__),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def export_source(model: Model, language: LanguageName = "python", name: str = "") -> str:
    """Write a model as ASCII source code. `name` is Java's class, or the prefix of C's names."""
    if language not in LANGUAGES:
        choices = ", ".join(map(repr, LANGUAGES))
        raise InputError(f"the language must be one of {choices}, not {language!r}")
    syntax, program = LANGUAGES[language], model.program
    name = syntax.checked_name(name)
    lowering = Lowering(program, syntax)
    results = dict(zip(program.outputs, lowering.output_expressions(program.outputs), strict=True))
    cases = _self_test_cases(model)
    syntax.check_size(len(lowering.steps), len(lowering.tables))
    provenance = Provenance.of(model, language=language, name=name)
    body = _TEMPLATES.get_template(syntax.template).render(
        syntax=syntax,
        name=name,
        inputs=program.used_inputs,
        results=[(output.name, result) for output, result in results.items()],
        lowering=lowering,
        cases=cases,
    )
    header = [
        f"scorewright {msgspec.json.encode(provenance).decode()}",
        "Generated: export the model again rather than edit this file.",
        "",
        "Inputs",
        *_listed(syntax, ((c.name, c.kind) for c in program.used_inputs)),
        *(f"  {syntax.string(c)} is a fraction: 52.4% is 0.524." for c in program.percentages),
        "Outputs",
        *_listed(syntax, ((o.name, result.type.__name__) for o, result in results.items())),
    ]
    return "".join(f"{syntax.comment} {line}".rstrip() + "\n" for line in header) + body


def export(model: Model, **options: Any) -> bytes:
    return export_source(model, **options).encode()


def read_provenance(contents: bytes) -> Provenance:
    found = _PROVENANCE.search(contents.partition(b"\n")[0])
    if not found:
        raise InputError("the first line must be the comment that export wrote")
    return msgspec.json.decode(found[1], type=Provenance)


def _listed(syntax: Language, columns: Iterator[tuple[str, str]]) -> Iterator[str]:
    words = {"float": "number", "int": "integer", "bool": "boolean", "str": "string"}
    for name, kind in columns:
        yield f"  {words.get(kind, kind):8}{syntax.string(name)}"


def _self_test_cases(model: Model) -> list[tuple[list[Label | None], list[Label]]]:
    """The inputs and the expected outputs of each row that the file checks itself on."""
    width = len(model.program.used_inputs) + len(model.program.outputs)
    count = min(_MAX_SELF_TEST_ROWS, 2 + _MAX_SELF_TEST_CELLS // width)
    inputs, outputs = sample_rows(model, count)
    return [
        ([cells[row] for cells in inputs.values()], [cells[row] for cells in outputs.values()])
        for row in range(count)
    ]

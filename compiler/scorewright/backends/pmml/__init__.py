"""The PMML back end: chooses the form of a file, and puts its parts together. See specs/pmml.md."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

from lxml import etree

from scorewright.backends.pmml.document import Document, Version
from scorewright.backends.pmml.markup import Element, element, inline_table
from scorewright.backends.pmml.points import points_model
from scorewright.backends.pmml.regression import regression_model
from scorewright.backends.pmml.rule_lists import (
    rule_list,
    rule_set_model,
    settles_outputs,
    tree_model,
)
from scorewright.backends.pmml.scorecard import scorecard_model
from scorewright.backends.provenance import Provenance
from scorewright.backends.samples import sample_rows
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.program import Output
from scorewright_runtime.model import Model

Form: TypeAlias = Literal["auto", "regression", "scorecard", "tree", "ruleset", "points"]

_VERIFICATION_ROWS = 32


def export_pmml(model: Model, *, version: Version = "4.4", form: Form = "auto") -> str:
    """Write a model as PMML, to be saved as UTF-8.

    The form "auto" is a tree for a decision list, and a regression for any other model.
    A version or form that cannot give the model's very results raises `InputError`.
    """
    for name, given, known in (("version", version, Version), ("form", form, Form)):
        if given not in get_args(known):
            choices = ", ".join(map(repr, get_args(known)))
            raise InputError(f"the PMML {name} must be one of {choices}, not {given!r}")
    document = Document(model.program, version, form)
    body = _model_element(document, form)
    body.append(_model_verification(model, document.outputs))
    provenance = Provenance.of(model, version=version, form=form)
    header = element(
        "Header",
        element("Extension", name="model_sha256", value=provenance.model_sha256),
        element("Extension", name="export_options", value=provenance.options_json),
        element("Application", name="scorewright", version=provenance.version),
        copyright="" if version == "4.0" else None,
    )
    root = element(
        "PMML",
        header,
        document.data_dictionary(),
        body,
        xmlns=f"http://www.dmg.org/PMML-{version.replace('.', '_')}",
        version=version,
    )
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True).decode()


def export(model: Model, **options: Any) -> bytes:
    return export_pmml(model, **options).encode()


def read_provenance(contents: bytes) -> Provenance:
    try:
        root = etree.fromstring(contents, etree.XMLParser(resolve_entities=False, huge_tree=True))
    except etree.XMLSyntaxError as error:
        raise InputError(str(error)) from None
    said = {
        part.get("name"): part.get("value") or part.get("version") or ""
        for part in root.iterfind("{*}Header/*")
    }
    names = ("model_sha256", "scorewright", "export_options")
    return Provenance.from_texts(*(said.get(name, "") for name in names))


def _model_element(document: Document, form: Form) -> Element:
    if form == "regression":
        return regression_model(document)
    if form == "points":
        return points_model(document)
    if form == "scorecard":
        return scorecard_model(document)
    rules = rule_list(document)
    if form == "auto":
        # Only later versions can follow a tree with a second model.
        if rules and (document.version != "4.0" or settles_outputs(document, rules)):
            return tree_model(document, rules)
        return regression_model(document)
    if rules is None:
        raise InputError(f"the {form} form needs a list of rules, and this model has none")
    return tree_model(document, rules) if form == "tree" else rule_set_model(document, rules)


def _model_verification(model: Model, outputs: Sequence[Output]) -> Element:
    """The rows with which a file checks the engine that loads it. None is the user's."""
    inputs, scored = sample_rows(model, _VERIFICATION_ROWS)
    columns = {**inputs, **{output.name: scored[output.name] for output in outputs}}
    tags = [f"field{number}" for number in range(1, len(columns) + 1)]
    fields = (
        element("VerificationField", field=name, column=tag, precision=0, zeroThreshold=0)
        for name, tag in zip(columns, tags, strict=True)
    )
    # A missing value is a cell that is left out.
    rows = (
        {tag: cell for tag, cell in zip(tags, row, strict=True) if cell is not None}
        for row in zip(*columns.values(), strict=True)
    )
    valid = [row for row in rows if len(row) > 1]  # as the schema asks
    return element(
        "ModelVerification",
        element("VerificationFields", *fields),
        inline_table(valid),
        recordCount=len(valid),
        fieldCount=len(columns),
    )

"""The RegressionModel, which can hold any program.

Derived fields do all the arithmetic. The regression tables only hand each class's share to the
engine, which divides by their sum.
"""

from collections.abc import Mapping
from typing import assert_never

from scorewright.backends.pmml.document import Document, beyond_4_0, output_field
from scorewright.backends.pmml.fields import Fields
from scorewright.backends.pmml.markup import Element, element, label_type, reference, spans
from scorewright_runtime.ir.arithmetic import GRID_STEP
from scorewright_runtime.ir.links import Exp, Link, Logistic, Mean, Softmax
from scorewright_runtime.ir.nodes import Band, Rank
from scorewright_runtime.ir.program import (
    ClassTarget,
    Label,
    LabelOutput,
    LinkOutput,
    Output,
    Regression,
    ValueOutput,
)

_MAX_CLASSES_IN_ORDER = 4  # with more, pypmml breaks a tie in the order of a hash table


def regression_model(document: Document, given: Mapping[str, str] | None = None) -> Element:
    """`given` names the field of each node that an earlier model in a chain has computed."""
    target = document.target
    fields = Fields(document.program, document.names, document.roots, given)
    if isinstance(target, Regression):
        [output] = [o for o in document.program.target_outputs if isinstance(o, LinkOutput)]
        [amount] = fields.link_results(target.link, {output.position: f"{target.name}: amount"})
        tables, attributes = [_table(amount)], {"functionName": "regression"}
    else:
        if document.version == "4.0":
            _require_likeliest_class(document, target)
        titles = {at: f"{target.name}: share of {label}" for at, label in enumerate(target.classes)}
        shares = fields.link_results(target.link, titles, shares_only=True)
        tables = list(map(_table, shares, target.classes))
        method = "simplemax" if normalises(target.link) else "none"
        attributes = {"functionName": "classification", "normalizationMethod": method}
    outputs = [_output(document, fields, output) for output in document.outputs]
    return element(
        "RegressionModel",
        document.mining_schema(earlier=(given or {}).values()),
        element("Output", *outputs),
        *fields.transformations(),
        *tables,
        **attributes,
    )


def normalises(link: Link) -> bool:
    """Whether a link's results are its shares over their sum, which an engine can work out."""
    match link:
        case Logistic() | Softmax():
            return True
        case Mean() | Exp():
            return False
        case _:
            assert_never(link)


def _table(field: str, label: Label | None = None) -> Element:
    predictor = element("NumericPredictor", name=field, coefficient=1.0)
    return element("RegressionTable", predictor, intercept=0.0, targetCategory=label)


def _output(document: Document, fields: Fields, output: Output) -> Element:
    if isinstance(output, ValueOutput):
        field = fields.name_of(output.node)
    elif isinstance(output, LabelOutput):
        if document.version == "4.0":
            return output_field(output, "predictedValue")
        data_type = label_type(output.labels)
        labels = fields.lookup((output.node,), output.labels)
        field = fields.define(f"label of {output.name}", labels, data_type)
    elif isinstance(document.target, Regression):
        return output_field(output, "predictedValue")
    elif output.target == 0 and normalises(document.target.link):
        return document.probability_output(output)
    else:
        title = {output.position: f"value of {output.name}"}
        [field] = fields.link_results(document.program.link_of(output), title)
    return output_field(output, "transformedValue", reference(field))


def _require_likeliest_class(document: Document, target: ClassTarget) -> None:
    """Refuse a program whose label an engine would not find from the probabilities alone."""
    if not normalises(target.link):
        raise beyond_4_0("probabilities that are the mean of a forest's")
    if len(target.classes) > _MAX_CLASSES_IN_ORDER:
        raise beyond_4_0(f"the rule for ties among more than {_MAX_CLASSES_IN_ORDER} classes")
    source, classes = document.traced(target.decision)
    scores = target.link.scores
    if isinstance(source, Band) and (source.value,) == scores:
        # Scores lie on the grid, so an edge acts as the first point of the grid at or above it.
        edges = [edge + -edge % GRID_STEP for edge in source.edges]
        even_odds = ([GRID_STEP], [0, 1]) if target.positive else ([0.0], [1, 0])
        likeliest = spans(edges, classes) == spans(*even_odds)
    else:
        likeliest = source == Rank(source.name, scores) and classes == list(range(len(scores)))
    if not likeliest:
        raise beyond_4_0("a prediction other than the likeliest class, such as one by a cut-off")

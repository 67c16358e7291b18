"""The RegressionModel, which can hold any program.

Derived fields do all the arithmetic. The regression tables only hand each class's share to the
engine, which divides by their sum.
"""

from collections.abc import Mapping

from scorewright.backends.pmml.document import Document, beyond_4_0, output_field
from scorewright.backends.pmml.fields import Fields
from scorewright.backends.pmml.markup import Element, element, label_type, reference, spans
from scorewright_runtime.ir.arithmetic import GRID_STEP
from scorewright_runtime.ir.nodes import Band, Rank
from scorewright_runtime.ir.program import LabelOutput, Output, ValueOutput

_MAX_CLASSES_IN_ORDER = 4  # with more, pypmml breaks a tie in the order of a hash table


def regression_model(document: Document, given: Mapping[str, str] | None = None) -> Element:
    """`given` names the field of each node that an earlier model in a chain has computed."""
    target = document.target
    if document.version == "4.0":
        _require_likeliest_class(document)
    fields = Fields(document.program, document.names, document.roots, given)
    titles = {at: f"{target.name}: share of {label}" for at, label in enumerate(target.classes)}
    shares = fields.link_results(target.link, titles, shares_only=True)
    outputs = [_output(document, fields, output) for output in document.outputs]
    tables = (
        element(
            "RegressionTable",
            element("NumericPredictor", name=share, coefficient=1.0),
            intercept=0.0,
            targetCategory=label,
        )
        for label, share in zip(target.classes, shares, strict=True)
    )
    return element(
        "RegressionModel",
        document.mining_schema(earlier=(given or {}).values()),
        element("Output", *outputs),
        *fields.transformations(),
        *tables,
        functionName="classification",
        normalizationMethod="simplemax",
    )


def _output(document: Document, fields: Fields, output: Output) -> Element:
    if isinstance(output, ValueOutput):
        field = fields.name_of(output.node)
    elif isinstance(output, LabelOutput):
        if document.version == "4.0":
            return output_field(output, "predictedValue")
        data_type = label_type(output.labels)
        labels = fields.lookup((output.node,), output.labels)
        field = fields.define(f"label of {output.name}", labels, data_type)
    elif output.target == 0:
        return document.probability_output(output)
    else:
        title = {output.position: f"value of {output.name}"}
        [field] = fields.link_results(document.program.link_of(output), title)
    return output_field(output, "transformedValue", reference(field))


def _require_likeliest_class(document: Document) -> None:
    """Refuse a program whose label an engine would not find from the probabilities alone."""
    target = document.target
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

"""Scorecards: one for each sum over single columns, then a classifier that reads their totals."""

from scorewright.backends.pmml.document import Document, beyond_4_0
from scorewright.backends.pmml.markup import Element, element
from scorewright.backends.pmml.predicates import of_code
from scorewright.backends.pmml.regression import regression_model
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import AnyNode, Bins, Lookup, Namespace, Sum
from scorewright_runtime.ir.program import Label


def scorecard_model(document: Document) -> Element:
    if document.version == "4.0":
        raise beyond_4_0("a Scorecard")
    scores = {score for target in document.program.targets for score in target.link.scores}
    cards: list[Element] = []
    totals = {}
    for root in dict.fromkeys(document.roots):
        if root not in scores and not isinstance(document.nodes[root], Sum):
            continue
        initial, terms = flattened(document, root)
        if tangled := [term.name for term in terms if column_of(document, term) is None]:
            if root in scores:
                raise InputError(
                    f"a Scorecard adds up points for single columns, which {tangled[0]!r} is not; "
                    "use the regression form"
                )
            continue
        totals[root], head = document.step(f"total of card {len(cards) + 1}")
        cards.append(_scorecard(document, head, initial, terms))
    return document.chain([*cards, regression_model(document, totals)])


def flattened(document: Document, value: str) -> tuple[float, list[AnyNode]]:
    """A value as a constant and the terms that are added to it, of which none is a sum."""
    initial, terms, pending = 0.0, list[AnyNode](), [value]
    while pending:
        node = document.nodes[pending.pop()]
        if isinstance(node, Sum):
            initial += node.constant
            pending += reversed(node.terms)
        else:
            terms.append(node)
    return initial, terms


def column_of(document: Document, term: AnyNode) -> str | None:
    """The column whose bins alone key a table, or None for any other term."""
    if not isinstance(term, Lookup):
        return None
    source = document.source(term.keys[0])
    return source.column if len(term.keys) == 1 and isinstance(source, Bins) else None


def constant_characteristic(**attributes: Label) -> Element:
    """A characteristic that gives every row 0 points. The schema asks for at least one."""
    always = element("Attribute", element("True"), partialScore=0.0)
    return element("Characteristic", always, **attributes)


def _scorecard(
    document: Document, head: list[Element], initial: float, terms: list[AnyNode]
) -> Element:
    names = Namespace()
    characteristics = [
        element("Characteristic", *_attributes(document, term), name=names.claim(column))
        for term in terms
        if isinstance(term, Lookup) and (column := column_of(document, term))
    ]
    return element(
        "Scorecard",
        *head,
        element("Characteristics", *characteristics or [constant_characteristic()]),
        functionName="regression",
        initialScore=initial,
        # Engines rank the element's own reason codes differently on a tie.
        useReasonCodes=False,
    )


def _attributes(document: Document, term: Lookup) -> list[Element]:
    return [
        element("Attribute", of_code(document, term.keys[0], code), partialScore=points)
        for code, points in enumerate(term.table)
    ]

"""Scorecards: one for each sum over single columns, then a classifier that reads their totals."""

from scorewright.backends.pmml.document import Document, beyond_4_0
from scorewright.backends.pmml.fields import Fields
from scorewright.backends.pmml.markup import Element, element
from scorewright.backends.pmml.predicates import Predicates
from scorewright.backends.pmml.regression import regression_model
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import AnyNode, Bins, Lookup, Namespace, Sum


def scorecard_model(document: Document) -> Element:
    if document.version == "4.0":
        raise beyond_4_0("a Scorecard")
    writer = CardWriter(document)
    scores = {score for target in document.program.targets for score in target.link.scores}
    cards: list[Element] = []
    totals = {}
    for root in dict.fromkeys(document.roots):
        if root not in scores and not isinstance(document.nodes[root], Sum):
            continue
        initial, terms = writer.flattened(root)
        if tangled := [term.name for term in terms if writer.column_of(term) is None]:
            if root in scores:
                raise InputError(
                    f"a Scorecard adds up points for single columns, which {tangled[0]!r} is not; "
                    "use the regression form"
                )
            continue
        totals[root], head = document.step(f"total of card {len(cards) + 1}")
        cards.append(writer.scorecard(head, initial, terms))
    return document.chain([*cards, regression_model(document, totals)])


class CardWriter:
    """Writes sums of tables as a Scorecard's characteristics."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._predicates = Predicates(document)
        self._no_fields = Fields(document.program, document.names)

    def flattened(self, value: str) -> tuple[float, list[AnyNode]]:
        """A value as a constant and the tables that are added to it."""
        initial, terms, pending = 0.0, list[AnyNode](), [value]
        while pending:
            node = self._document.nodes[pending.pop()]
            if isinstance(node, Sum):
                initial += node.constant
                pending += reversed(node.terms)
            else:
                terms.append(node)
        return initial, terms

    def column_of(self, term: AnyNode) -> str | None:
        if not isinstance(term, Lookup):
            return None
        source = self._document.source(term.keys[0])
        return source.column if len(term.keys) == 1 and isinstance(source, Bins) else None

    def scorecard(self, head: list[Element], initial: float, terms: list[AnyNode]) -> Element:
        names = Namespace()
        characteristics = [
            element("Characteristic", *self._attributes(term), name=names.claim(column))
            for term in terms
            if isinstance(term, Lookup) and (column := self.column_of(term))
        ]
        if not characteristics:  # the schema asks for one
            always = element("Attribute", element("True"), partialScore=0.0)
            characteristics.append(element("Characteristic", always))
        return element(
            "Scorecard",
            *head,
            element("Characteristics", *characteristics),
            functionName="regression",
            initialScore=initial,
            # Engines rank the element's own reason codes differently on a tie.
            useReasonCodes=False,
        )

    def _attributes(self, term: Lookup) -> list[Element]:
        [key] = term.keys
        return [
            element(
                "Attribute", self._predicates.test(key, [code], self._no_fields), partialScore=p
            )
            for code, p in enumerate(term.table)
        ]

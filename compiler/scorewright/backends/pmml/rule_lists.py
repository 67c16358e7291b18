"""Decision lists, as a TreeModel with a leaf for each rule or as a RuleSetModel."""

from collections.abc import Sequence

import numpy as np

from scorewright.backends.pmml.document import Document, beyond_4_0, output_field
from scorewright.backends.pmml.fields import Fields
from scorewright.backends.pmml.markup import Element, element, label_type, map_values
from scorewright.backends.pmml.predicates import of_rule
from scorewright.backends.pmml.regression import normalises, regression_model
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.links import Arithmetic
from scorewright_runtime.ir.nodes import (
    AnyNode,
    Bins,
    Cut,
    FirstMatch,
    Namespace,
    Recode,
    columns_read,
    needed_for,
    operands,
)
from scorewright_runtime.ir.program import Classification, Input, Label, LabelOutput, LinkOutput
from scorewright_runtime.kernel.evaluator import Evaluator

_FIRED = "rules passed over"  # a `FirstMatch`'s code: 0 when the first rule fires


class _Shares(Arithmetic[float]):
    """Leaves a link's shares for the engine to normalise."""

    def normalised(self, shares: Sequence[float]) -> Sequence[float]:
        return shares


def rule_list(document: Document) -> FirstMatch | None:
    """The list that the outputs come from: the last, if there are several."""
    needed = needed_for(document.program.nodes, document.roots)
    return next((node for node in reversed(needed) if isinstance(node, FirstMatch)), None)


def settles_outputs(document: Document, rules: FirstMatch) -> bool:
    """Whether the rule that fires is all that the outputs of a single target depend on."""
    after = _nodes_after(document, rules)
    target = document.target
    is_native = isinstance(target, Classification) and normalises(target.link)
    return is_native and not any(map(columns_read, after))


def tree_model(document: Document, rules: FirstMatch) -> Element:
    if settles_outputs(document, rules):
        return _classifying_tree(document, rules)
    if document.version == "4.0":
        raise beyond_4_0("a TreeModel whose rules have models of their own")
    predicates, transformations = _predicates(document, rules)
    leaves = [element("Node", test, id=n + 1, score=n) for n, test in enumerate(predicates)]
    fired, head = document.step(_FIRED)
    tree = element(
        "TreeModel",
        *head,
        *transformations,
        element("Node", element("True"), *leaves, id=0),
        functionName="regression",
    )
    return document.chain([tree, regression_model(document, {rules.name: fired})])


def rule_set_model(document: Document, rules: FirstMatch) -> Element:
    # A RuleSetModel has no probabilities, so it picks the rule and a second model does the rest.
    if document.version == "4.0":
        raise beyond_4_0("a RuleSetModel with probabilities")
    predicates, transformations = _predicates(document, rules)
    listed = [element("SimpleRule", test, id=n + 1, score=n) for n, test in enumerate(predicates)]
    fired, head = document.step(_FIRED, "categorical")
    rule_set = element(
        "RuleSetModel",
        *head,
        *transformations,
        element("RuleSet", element("RuleSelectionMethod", criterion="firstHit"), *listed),
        functionName="classification",
    )
    return document.chain([rule_set, regression_model(document, {rules.name: fired})])


def _classifying_tree(document: Document, rules: FirstMatch) -> Element:
    [target] = document.program.class_targets
    results = _results_by_rule(document, rules)
    predicates, transformations = _predicates(document, rules)
    leaves = []
    for rule, predicate in enumerate(predicates):
        scores = [results[score][rule] for score in target.link.scores]
        # Engines divide the counts by their sum. Given probabilities, JPMML would divide again.
        shares = zip(target.classes, target.link.formula(scores, _Shares(min, max)), strict=True)
        distributions = [element("ScoreDistribution", value=c, recordCount=n) for c, n in shares]
        label = target.classes[int(results[target.decision][rule])]
        leaves.append(element("Node", predicate, *distributions, id=rule + 1, score=label))
    return element(
        "TreeModel",
        document.mining_schema(),
        element("Output", *_tree_outputs(document, results)),
        *transformations,
        element("Node", element("True"), *leaves, id=0),
        functionName="classification",
    )


def _tree_outputs(document: Document, results: dict[str, list[float]]) -> list[Element]:
    """The label and probabilities are the leaf's own; any other output is looked up by leaf."""
    prediction, *others = document.outputs
    leaf = document.names.claim("leaf")
    native, looked_up = [output_field(prediction, "predictedValue")], []
    for output in others:
        if isinstance(output, LinkOutput):
            native.append(document.probability_output(output))
            continue
        cells: Sequence[Label] = results[output.node]
        if isinstance(output, LabelOutput):
            cells = [output.labels[int(code)] for code in cells]
        data_type = label_type(output.labels) if isinstance(output, LabelOutput) else "double"
        table = map_values([leaf], (((n,), cell) for n, cell in enumerate(cells, 1)), data_type)
        looked_up.append(output_field(output, "transformedValue", table))
    if looked_up:
        native.append(
            element(
                "OutputField",
                name=leaf,
                optype="categorical",
                dataType="string",
                feature="entityId",
                isFinalResult=False if document.version == "4.4" else None,
            )
        )
    return native + looked_up


def _predicates(document: Document, rules: FirstMatch) -> tuple[list[Element], list[Element]]:
    """A predicate for each rule and for the default, and the transformations that they read."""
    sources = map(document.source, operands(rules))
    computed = [node.name for node in sources if not isinstance(node, Bins)]
    fields = Fields(document.program, document.names, computed)
    predicates = [of_rule(document, rule, fields.name_of) for rule in (*rules.rules, ())]
    return predicates, fields.transformations()


def _nodes_after(document: Document, rules: FirstMatch) -> list[AnyNode]:
    """What is left to compute once the rule is known."""
    return needed_for((n for n in document.program.nodes if n is not rules), document.roots)


def _results_by_rule(document: Document, rules: FirstMatch) -> dict[str, list[float]]:
    """Each root's code or value for each rule, from the runtime, with the rule read as a column."""
    after = _nodes_after(document, rules)
    numbers = range(rules.size)
    name = Namespace(document.nodes).claim("rule")
    cut = Cut(name, "rule", tuple(map(float, numbers[1:])))
    nodes = [cut, Recode(rules.name, (name,), (0, *numbers), rules.size), *after]
    codes = [root for root in document.roots if root in document.program.sizes]
    values = [root for root in document.roots if root not in document.program.sizes]
    evaluator = Evaluator([Input("rule", "number")], nodes, codes=codes, values=values)
    results = np.vstack(evaluator.run(Frame({"rule": np.array(numbers)})))
    return dict(zip(codes + values, results.tolist(), strict=True))

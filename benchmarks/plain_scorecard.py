"""The simplest PMML for an additive model's bins: points, without probability or label."""

from lxml.builder import E
from lxml.etree import tostring

from scorewright_runtime import Model
from scorewright_runtime.ir.nodes import FIRST_GROUP, MISSING, UNSEEN, Bins, Cut, Lookup


def plain_scorecard(model: Model) -> str:
    program = model.program
    tables = {node.keys[0]: node.table for node in program.nodes if isinstance(node, Lookup)}
    types = {"number": ("continuous", "double"), "string": ("categorical", "string")}
    fields = [
        E.DataField(name=c.name, optype=types[c.kind][0], dataType=types[c.kind][1])
        for c in program.used_inputs
    ]
    card = E.Scorecard(
        E.MiningSchema(
            E.MiningField(name="points", usageType="target"),
            *(E.MiningField(name=column.name) for column in program.used_inputs),
        ),
        E.Characteristics(
            *(_characteristic(n, tables[n.name]) for n in program.nodes if isinstance(n, Bins))
        ),
        functionName="regression",
        useReasonCodes="false",
    )
    points = E.DataField(name="points", optype="continuous", dataType="double")
    version = {"xmlns": "http://www.dmg.org/PMML-4_4", "version": "4.4"}
    return tostring(E.PMML(E.Header(), E.DataDictionary(*fields, points), card, **version)).decode()


def _characteristic(bins: Bins, table: tuple[float, ...]):
    """The first attribute that holds gives the points, so each needs only one test."""
    if isinstance(bins, Cut):
        tests = [
            E.SimplePredicate(field=bins.column, operator="lessThan", value=str(edge))
            for edge in bins.edges
        ]
        points = table
    else:
        tests = [
            E.SimpleSetPredicate(
                E.Array(" ".join(f'"{category}"' for category in group), type="string"),
                field=bins.column,
                booleanOperator="isIn",
            )
            for group in bins.groups
        ]
        points = (table[MISSING], *table[FIRST_GROUP:], table[UNSEEN])
    tests = [E.SimplePredicate(field=bins.column, operator="isMissing"), *tests, E("True")]
    entries = zip(tests, points, strict=True)
    return E.Characteristic(*(E.Attribute(test, partialScore=str(p)) for test, p in entries))

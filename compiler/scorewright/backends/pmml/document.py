"""What every form of file shares: its version, names, data dictionary, schemas and outputs."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from scorewright.backends.pmml.markup import Element, element, label_type, spelt
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import AnyNode, Namespace, Recode, operands
from scorewright_runtime.ir.program import (
    Input,
    LabelOutput,
    LinkOutput,
    Output,
    Program,
    Regression,
)

Version: TypeAlias = Literal["4.0", "4.2", "4.4"]

_MAX_NAME_LENGTH = 20
_OF_A_CARD = re.compile(r"points|reason_[0-9]+")


def dropped_outputs(program: Program, version: str, form: str = "auto") -> tuple[str, ...]:
    """The names of the outputs that a file of this version and form leaves out.

    PMML 4.0 has no computed outputs, so it keeps only the label and the probabilities.
    """
    if form == "points":
        return tuple(o.name for o in program.outputs if not _OF_A_CARD.fullmatch(o.role))
    if version != "4.0":
        return ()
    if program.sequence:
        raise beyond_4_0("a sequence of targets")
    kept = [output for output in program.target_outputs if output.role != "score"]
    return tuple(output.name for output in program.outputs[len(kept) :])


def beyond_4_0(what: str) -> InputError:
    return InputError(f"PMML 4.0 cannot hold {what}; use version 4.2 or 4.4")


class OwnNames(Namespace):
    """Hands out names for the fields that we add: SAS names, as its importers ask.

    >>> claim = OwnNames(["Age"]).claim
    >>> claim("age"), claim("2 weights of annual income")
    ('age_2', '_2_weights_of_annual')
    """

    def __init__(self, taken: Iterable[str]) -> None:
        super().__init__(taken)
        self._copies: Counter[str] = Counter()

    def claim(self, name: str) -> str:
        words = "_".join(re.findall("[A-Za-z0-9]+", name)) or "field"
        stem = free = ("_" * words[0].isdigit() + words)[:_MAX_NAME_LENGTH]
        while free.casefold() in self._taken:
            self._copies[stem] += 1
            number = f"_{self._copies[stem] + 1}"
            free = stem[: _MAX_NAME_LENGTH - len(number)] + number
        return super().claim(free)


class Document:
    """A file that is being written. A PMML model has one target: the program's first."""

    def __init__(self, program: Program, version: Version, form: str = "auto") -> None:
        self.program = program
        self.version = version
        self.nodes = {node.name: node for node in program.nodes}
        dropped = set(dropped_outputs(program, version, form))
        self.outputs = [output for output in program.outputs if output.name not in dropped]
        self.roots = [
            name
            for output in self.outputs
            for name in operands(
                program.link_of(output) if isinstance(output, LinkOutput) else output
            )
        ]
        # Columns, outputs and derived fields share one scope, and a clash changes results.
        taken = [part.name for part in (*program.inputs, *self.outputs)]
        self.target = program.targets[0]
        self._target_field = Namespace(taken).claim(self.target.name)
        self.names = OwnNames([*taken, self._target_field])
        self._step_targets: list[Element] = []
        self._is_points = form == "points"

    def source(self, key: str) -> AnyNode:
        """The node whose code decides that of `key`, past any that only renumber codes."""
        return self.traced(key)[0]

    def traced(self, key: str) -> tuple[AnyNode, list[int]]:
        """The source of `key`, and the code of `key` for each of the source's codes."""
        node, codes = self.nodes[key], list(range(self.program.sizes[key]))
        while isinstance(node, Recode) and len(node.keys) == 1:
            codes = [codes[code] for code in node.table]
            node = self.nodes[node.keys[0]]
        return node, codes

    def data_dictionary(self) -> Element:
        columns = [_data_field(column) for column in self.program.used_inputs]
        name = self._target_field
        if isinstance(self.target, Regression):
            target = element("DataField", name=name, optype="continuous", dataType="double")
        else:
            values = (element("Value", value=label) for label in self.target.classes)
            data_type = label_type(self.target.classes)
            target = element(
                "DataField", *values, name=name, optype="categorical", dataType=data_type
            )
        fields = [*columns, *[target] * (not self._is_points), *self._step_targets]
        return element("DataDictionary", *fields, numberOfFields=len(fields))

    def mining_schema(self, earlier: Iterable[str] = ()) -> Element:
        """The fields of the classifier, which may read the results of `earlier` steps."""
        return self._schema(self._target_field, earlier)

    def step(self, name: str, optype: str = "continuous") -> tuple[str, list[Element]]:
        """Begin a model that hands a number to a later one: that field, and its first elements."""
        result, schema = self.names.claim(name), self.schema_for_number(name, optype)
        output = element(
            "OutputField",
            name=result,
            optype="continuous",
            dataType="double",
            feature="predictedValue",
        )
        return result, [schema, element("Output", output)]

    def schema_for_number(self, name: str, optype: str = "continuous") -> Element:
        """The fields of a model that predicts a number of our own."""
        target = self.names.claim(f"target: {name}")
        self._step_targets.append(
            element("DataField", name=target, optype=optype, dataType="double")
        )
        return self._schema(target)

    def chain(self, models: Sequence[Element]) -> Element:
        """Models that run in order. The last declares the outputs, as pypmml requires."""
        segments = (
            element("Segment", element("True"), model, id=number)
            for number, model in enumerate(models, 1)
        )
        return element(
            "MiningModel",
            self.mining_schema(),
            element("Segmentation", *segments, multipleModelMethod="modelChain"),
            functionName=models[-1].get("functionName"),
        )

    def probability_output(self, output: LinkOutput) -> Element:
        """A probability of the target, as the model itself gives it."""
        field = output_field(output, "probability")
        field.set("value", spelt(self.program.class_targets[0].classes[output.position]))
        return field

    def _schema(self, target: str, earlier: Iterable[str] = ()) -> Element:
        usage = "predicted" if self.version == "4.0" else "target"
        columns = (element("MiningField", name=column.name) for column in self.program.used_inputs)
        return element(
            "MiningSchema",
            element("MiningField", name=target, usageType=usage),
            *columns,
            *(element("MiningField", name=name) for name in earlier),
        )


def _data_field(column: Input) -> Element:
    """No valid value is listed, so only text that is no number is invalid, and that is an error."""
    is_number = column.kind == "number"
    # To JPMML a NaN is invalid, unless it is declared missing. A number's empty text is not
    # declared, as JPMML would fail to parse it for every cell, and take ten times as long.
    missing = dict.fromkeys(("NaN" if is_number else "", *column.missing))
    unit = element("Extension", name="unit", value="a fraction: 52.4% is 0.524")
    return element(
        "DataField",
        *[unit] * (column.unit == "%"),
        *(element("Value", value=text, property="missing") for text in missing),
        name=column.name,
        optype="continuous" if is_number else "categorical",
        dataType="double" if is_number else "string",
    )


def output_field(output: Output, feature: str, *expression: Element) -> Element:
    labels = output.labels if isinstance(output, LabelOutput) else ()
    return element(
        "OutputField",
        *expression,
        name=output.name,
        optype="categorical" if labels else "continuous",
        dataType=label_type(labels) if labels else "double",
        feature=feature,
    )

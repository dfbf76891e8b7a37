"""A formula as a PMML 4.4 regression model over derived fields."""

import re
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import unescape

from sqlglot import exp

from loandesk.inputs.columns import Column
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.scoring.export.features import build_feature_values
from loandesk.scoring.export.formula import (
    Formula,
    build_points,
    build_rounded,
    build_sum,
)
from loandesk.scoring.export.kinds import ExportedModel, check_size
from loandesk.scoring.export.notice import POLICY_NOTICE
from loandesk.scoring.export.pmml_expressions import translate_value

_NAMESPACE = "http://www.dmg.org/PMML-4_4"
_TARGET = "target(good)"
# XML 1.0 cannot represent these, and a parser changes a carriage return in text.
_INVALID_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_ESCAPED_CONSTANT = re.compile(r"(?<=>)[^<>]*&[^<>]*(?=</Constant>)")
_DOUBLE_TYPE = {"optype": "continuous", "dataType": "double"}
_STRING_TYPE = {"optype": "categorical", "dataType": "string"}
_MAX_VALUE_NODES = 1000
_MAX_TERM_NODES = 500_000


def write_pmml(model: ExportedModel) -> bytes:
    """Return a document whose output fields are `probability` and `points`."""
    root = Element("PMML", xmlns=_NAMESPACE, version="4.4")
    header = SubElement(root, "Header", description=f"{model.title}. {POLICY_NOTICE}")
    SubElement(header, "Application", name="Loandesk")
    data_fields = SubElement(root, "DataDictionary")
    derived_fields = SubElement(root, "TransformationDictionary")

    def get_field(column: Column) -> exp.Expr:
        SubElement(data_fields, "DataField", _get_type(column), name=column.name)
        return _refer_to_field(column.name)

    def define_field(name: str, field_type: dict[str, str], value: exp.Expr) -> exp.Expr:
        element = SubElement(derived_fields, "DerivedField", field_type, name=name)
        element.append(translate_value(value))
        return _refer_to_field(name)

    def define_value(column: Column, value: exp.Expr) -> exp.Expr:
        if (
            column.type == "number"
            and isinstance(value.this, exp.Column)
            and value.is_type("double")
        ):
            return _refer_to_field(value.this.name)
        check_size(value.walk(), _MAX_VALUE_NODES)
        return define_field(f"value({column.name})", _get_type(column), value)

    formula = model.build_formula(
        build_feature_values(model.columns, model.feature_names, get_field, define_value)
    )
    for name, term in formula.terms.items():
        check_size(term.walk(), _MAX_TERM_NODES)
        define_field(name, _DOUBLE_TYPE, term)
    input_names = [field.attrib["name"] for field in data_fields]
    SubElement(data_fields, "DataField", _DOUBLE_TYPE, name=_TARGET)
    root.append(_build_regression(model, formula, input_names))

    names = [field.attrib["name"] for field in (*data_fields, *derived_fields)]
    if duplicate := next((name for name in input_names if names.count(name) > 1), None):
        raise InvalidInput(Message("export_name_reserved", name=duplicate))
    document = _ESCAPED_CONSTANT.sub(_convert_to_cdata, tostring(root, "unicode"))
    if _INVALID_CHARACTERS.search(document):
        raise InvalidInput(Message("export_text_not_xml"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{document}\n'.encode()


def _build_regression(model: ExportedModel, formula: Formula, input_names: list[str]) -> Element:
    regression = Element(
        "RegressionModel",
        modelName=model.title,
        functionName="regression",
        normalizationMethod="none" if formula.unit == "probability" else "logit",
    )
    schema = SubElement(regression, "MiningSchema")
    for name in input_names:
        SubElement(schema, "MiningField", name=name)
    SubElement(schema, "MiningField", name=_TARGET, usageType="target")

    intercept, coefficient = formula.intercept, 1.0
    points = build_points(_refer_to_field("probability"), model.scale)
    if formula.unit == "points":
        coefficient = 1 / model.scale.per_log_odds
        intercept = (formula.intercept - model.even_odds_points) * coefficient
        points = build_sum([*map(_refer_to_field, formula.terms), formula.intercept])
    output = SubElement(regression, "Output")
    SubElement(output, "OutputField", _DOUBLE_TYPE, name="probability", feature="predictedValue")
    field = SubElement(output, "OutputField", _DOUBLE_TYPE, name="points")
    field.set("feature", "transformedValue")
    field.append(translate_value(build_rounded(points)))

    table = SubElement(regression, "RegressionTable", intercept=repr(intercept))
    for name in formula.terms:
        SubElement(table, "NumericPredictor", name=name, coefficient=repr(coefficient))
    return regression


def _convert_to_cdata(match: re.Match[str]) -> str:
    # The two forms are equivalent, but PMML4S misreads a constant that has an entity reference.
    text = unescape(match[0]).replace("]]>", "]]]]><![CDATA[>")
    return f"<![CDATA[{text}]]>"


def _get_type(column: Column) -> dict[str, str]:
    return _DOUBLE_TYPE if column.type == "number" else _STRING_TYPE


def _refer_to_field(name: str) -> exp.Expr:
    return exp.Column(this=exp.to_identifier(name, quoted=True))

"""Writes the function bodies that ONNX defines for its own operators, which the importer falls back on.

Only bodies that are the same for every node can be stored; ONNX builds the others from each node's types.
"""

from pathlib import Path
from typing import Any

import onnx

TARGET = Path(__file__).parent.parent / "graph" / "onnx" / "standard_functions.onnx"


def body_of(schema: Any, opset: int) -> onnx.FunctionProto:
    function = onnx.FunctionProto()
    function.ParseFromString(schema.get_function_with_opset_version(opset))
    function.ClearField("doc_string")
    defaults = (attribute.default_value for _, attribute in sorted(schema.attributes.items()))
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function


def main() -> None:
    # The stubs of onnx lack the members that give function bodies.
    schemas: Any = onnx.defs.get_all_schemas_with_history()
    bodies = {
        (schema.name, opset): body_of(schema, opset)
        for schema in sorted(schemas, key=lambda each: each.since_version)
        if not schema.domain
        for opset in schema.function_opset_versions
    }
    onnx.save(onnx.ModelProto(functions=[bodies[key] for key in sorted(bodies)]), TARGET)


if __name__ == "__main__":
    main()

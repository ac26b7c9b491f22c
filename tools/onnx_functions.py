"""Writes what the importer needs of ONNX's own operators: their attributes, and their function bodies.

Only bodies that are the same for every node can be stored; ONNX builds the others from each node's types.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

TARGET = Path(__file__).parent.parent / "frontends" / "onnx" / "reader" / "standard_functions.onnx"


def body_of(schema: Any, opset: int) -> onnx.FunctionProto:
    function = onnx.FunctionProto()
    function.ParseFromString(schema.get_function_with_opset_version(opset))
    function.ClearField("doc_string")
    defaults = (attribute.default_value for _, attribute in sorted(schema.attributes.items()))
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function


def signature_of(schema: Any) -> onnx.NodeProto:
    node = onnx.NodeProto(op_type=schema.name, name=str(schema.since_version))
    for name, attribute in sorted(schema.attributes.items()):
        example = node.attribute.add(name=name, type=int(attribute.type))
        if example.type in (onnx.AttributeProto.TENSOR, onnx.AttributeProto.SPARSE_TENSOR):
            example.CopyFrom(onnx.helper.make_attribute(name, onnx.numpy_helper.from_array(np.zeros(0))))
    return node


def main() -> None:
    # The stubs of onnx lack the members that give function bodies.
    schemas: Any = onnx.defs.get_all_schemas_with_history()
    bodies = {
        (schema.name, opset): body_of(schema, opset)
        for schema in sorted(schemas, key=lambda each: each.since_version)
        if not schema.domain
        for opset in schema.function_opset_versions
    }
    own = sorted(
        (each for each in schemas if not each.domain), key=lambda each: (each.name, each.since_version)
    )
    signatures = onnx.GraphProto(node=[signature_of(schema) for schema in own])
    onnx.save(onnx.ModelProto(graph=signatures, functions=[bodies[key] for key in sorted(bodies)]), TARGET)


if __name__ == "__main__":
    main()

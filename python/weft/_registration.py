"""Tells PyTorch the shapes of an operator's results, and how to export it.

It needs nothing of Weft, so the extensions that CMake makes have a copy.
"""

import json
import operator
from collections.abc import Callable
from typing import Any

import torch

# By Weft's name: PyTorch's, and ONNX's.
DTYPES = {
    "bool": (torch.bool, "bool"),
    "f16": (torch.float16, "float16"),
    "bf16": (torch.bfloat16, "bfloat16"),
    "f32": (torch.float32, "float"),
    "f64": (torch.float64, "double"),
    **{f"i{bits}": (getattr(torch, f"int{bits}"), f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (getattr(torch, f"uint{bits}"), f"uint{bits}") for bits in (8, 16, 32, 64)},
}


def _trunc_div(a: Any, b: Any) -> Any:
    return -(-a // b) if (a < 0) != (b < 0) else a // b


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": lambda a, b: a // b if b != 0 else 0,
    "%": lambda a, b: a % b if b != 0 else 0,
    "trunc_div": _trunc_div,
    "trunc_mod": lambda a, b: a - b * _trunc_div(a, b),
    "min": torch.sym_min,
    "max": torch.sym_max,
    "neg": operator.neg,
    "abs": abs,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    "and": operator.and_,
    "or": operator.or_,
    "not": torch.sym_not,
    "select": lambda condition, a, b: a if condition else b,
}

_descriptions: dict[Any, dict[str, Any]] = {}


def _evaluate(formula: Any, extents: list[Any]) -> Any:
    if isinstance(formula, str):
        raise NotImplementedError(f"PyTorch cannot trace the extent {formula}")
    if isinstance(formula, int):
        return formula
    name, *operands = formula
    if name == "extent":
        return extents[operands[0]]
    return _OPERATIONS[name](*(_evaluate(each, extents) for each in operands))


def fake_results(description: dict[str, Any], *inputs: torch.Tensor) -> Any:
    for given, wanted in zip(inputs, description["inputs"], strict=True):
        if (given.dtype, given.dim()) != (DTYPES[wanted["dtype"]][0], wanted["rank"]):
            raise TypeError(
                f"operator '{description['name']}' wants the input '{wanted['name']}' as {wanted['dtype']} "
                f"with {wanted['rank']} axes, but was given {given.dtype} with {given.dim()}"
            )
    extents = [extent for each in inputs for extent in each.shape]
    results = tuple(
        inputs[0].new_empty(
            [_evaluate(extent, extents) for extent in each["shape"]], dtype=DTYPES[each["dtype"]][0]
        )
        for each in description["outputs"]
    )
    return results[0] if len(results) == 1 else results or None


def register(op: Any, description_json: str) -> None:
    description = _descriptions[op] = json.loads(description_json)
    torch.library.register_fake(op, lambda *inputs: fake_results(description, *inputs))


def _onnx_function(description: dict[str, Any]) -> Callable[..., Any]:
    import onnx.defs
    import onnxscript

    def parameters(role: str) -> list[Any]:
        types = [f"tensor({DTYPES[each['dtype']][1]})" for each in description[role]]
        return [onnx.defs.OpSchema.FormalParameter(f"{role}{i}", each) for i, each in enumerate(types)]

    name, domain = description["name"], description["domain"]
    schema = onnx.defs.OpSchema(name, domain, 1, inputs=parameters("inputs"), outputs=parameters("outputs"))
    node = onnxscript.values.Op(onnxscript.values.Opset(domain, 1), name, schema)
    return lambda *inputs: node(*inputs)


def onnx_table() -> dict[Any, Callable[..., Any]]:
    """For the `custom_translation_table` of `torch.onnx.export`: a custom node for each operator so far."""
    return {op: _onnx_function(description) for op, description in _descriptions.items()}

"""Weft's operators as PyTorch's."""

import functools
import hashlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _autograd, _core
from ._registration import onnx_table, register

__all__ = ["onnx_table", "op"]

_library = torch.library.Library("weft", "FRAGMENT")  # type: ignore[no-untyped-call, unused-ignore]
_defined: dict[str, Any] = {}


def _implementation(operator: _core.Operator, schedule: _core.Schedule | None) -> Callable[..., Any]:
    @functools.cache
    def kernel_for(threads: int) -> _core.Kernel:
        return _core.jit(operator, schedule, _core.Target.host().with_threads(threads))

    if not operator.updates:
        return lambda *inputs: kernel_for(torch.get_num_threads())(*inputs)

    names = [each.name for each in operator.inputs]
    updated = [operator.updates.get(each.name) for each in operator.outputs]

    def in_place(*inputs: torch.Tensor) -> Any:
        out = [None if name is None else inputs[names.index(name)] for name in updated]
        results = kernel_for(torch.get_num_threads())(*inputs, out=out)
        torch.autograd.graph.increment_version([each for each in out if each is not None])
        if len(out) == 1:
            return None
        new = tuple(result for result, name in zip(results, updated, strict=True) if name is None)
        return new[0] if len(new) == 1 else new or None

    return in_place


def op(
    operator: _core.Operator, schedule: _core.Schedule | None = None, *, saved: Sequence[str] | None = None
) -> Any:
    """A PyTorch operator, which is compiled on its first call and has a gradient.

    An output that updates an input changes that tensor, and is not returned. `saved` names the tensors
    that the backward pass reuses; by default they are chosen by cost.
    """
    if not operator.inputs:
        raise _core.Error(f"operator '{operator.name}' has no input, by which PyTorch could pick it")
    if saved is not None:
        _core.with_saved(operator, saved)
    # `torch.compile` keeps code on disk under the name, so another definition needs another.
    definition = f"{operator}{schedule}{saved}{operator._given_gradient}"
    digest = hashlib.sha256(definition.encode()).hexdigest()[:10]
    name = re.sub(r"\W|^(?=\d)", "_", f"{operator.name}_{digest}", flags=re.ASCII)
    if name not in _defined:
        _library.define(name + operator._torch_schema, tags=torch.Tag.pt2_compliant_tag)
        implementation = _implementation(operator, schedule)
        _library.impl(name, implementation, "CompositeExplicitAutograd")
        _defined[name] = getattr(torch.ops.weft, name).default
        register(_defined[name], operator._description)
        _autograd.register(_defined[name], implementation, operator, schedule, saved, op)
    return _defined[name]

"""Gives a PyTorch operator the gradient that Weft derives.

What is saved, and what the backward pass computes, depends on which inputs need a gradient. One hidden
operator serves every such choice, so that code which `torch.compile` keeps on disk finds it in any process.
"""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from . import _core
from ._registration import fake_results

_library = torch.library.Library("weft", "FRAGMENT")  # type: ignore[no-untyped-call, unused-ignore]
_library.define(
    "derived(str name, bool is_backward, bool[] wanted, Tensor[] inputs) -> Tensor[]",
    tags=torch.Tag.pt2_compliant_tag,
)


@dataclass(frozen=True)
class _Registered:
    operator: _core.Operator
    schedule: _core.Schedule | None
    saved: Sequence[str] | None


_registered: dict[str, _Registered] = {}


@dataclass(frozen=True)
class _Passes:
    forward: _core.Operator
    backward: _core.Operator
    # Among the outputs of `forward`.
    saved: list[int]


def _wrt(name: str, wanted: Sequence[bool]) -> list[str]:
    return [
        each.name
        for each, is_wanted in zip(_registered[name].operator.inputs, wanted, strict=True)
        if is_wanted
    ]


@functools.cache
def _passes(name: str, wanted: tuple[bool, ...]) -> _Passes:
    own, wrt = _registered[name], _wrt(name, wanted)
    saved = _core.worth_saving(own.operator, wrt) if own.saved is None else own.saved
    if own.schedule and own.saved is None:
        # A schedule may inline any other stage.
        saved = [each for each in saved if each in (output.name for output in own.operator.outputs)]
    forward = _core.with_saved(own.operator, saved)
    names = [each.name for each in forward.outputs]
    return _Passes(forward, _core.gradient(own.operator, wrt, saved), [names.index(each) for each in saved])


@functools.cache
def _kernel(name: str, is_backward: bool, wanted: tuple[bool, ...], threads: int) -> _core.Kernel:
    passes, target = _passes(name, wanted), _core.Target.host().with_threads(threads)
    return (
        _core.jit(passes.backward, None, target)
        if is_backward
        else _core.jit(passes.forward, _registered[name].schedule, target)
    )


def _as_list(results: Any) -> list[torch.Tensor]:
    return list(results) if isinstance(results, tuple) else [results]


def _run(name: str, is_backward: bool, wanted: list[bool], inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    return _as_list(_kernel(name, is_backward, tuple(wanted), torch.get_num_threads())(*inputs))


def _fake(name: str, is_backward: bool, wanted: list[bool], inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    passes = _passes(name, tuple(wanted))
    return _as_list(
        fake_results(json.loads((passes.backward if is_backward else passes.forward)._description), *inputs)
    )


_library.impl("derived", _run, "CompositeExplicitAutograd")
torch.library.register_fake("weft::derived", _fake, lib=_library)


def _function_for(name: str, plain: Any, make_op: Callable[[_core.Operator], Any]) -> Any:
    count = len(_registered[name].operator.outputs)

    def forward(ctx: Any, *inputs: torch.Tensor) -> Any:
        ctx.refusal, saved = None, []
        try:
            positions = _passes(name, ctx.needs_input_grad).saved
        except _core.Error as error:
            # Only a backward pass is refused.
            ctx.refusal, results = error, _as_list(plain(*inputs))
        else:
            results = torch.ops.weft.derived(name, False, ctx.needs_input_grad, inputs)
            saved = [results[position] for position in positions]
        ctx.save_for_backward(*inputs, *saved)
        ctx.mark_non_differentiable(*(each for each in results[:count] if not each.is_floating_point()))
        ctx.has_floats = [each.is_floating_point() for each in results[:count]]
        return results[0] if count == 1 else tuple(results[:count])

    def backward(ctx: Any, *given: torch.Tensor) -> Any:
        if ctx.refusal:
            raise ctx.refusal
        wanted = ctx.needs_input_grad
        adjoints = [each for each, has_floats in zip(given, ctx.has_floats, strict=True) if has_floats]
        if torch.is_grad_enabled():
            # A second derivative has to see how the saved tensors came about.
            again = make_op(_core.gradient(_registered[name].operator, _wrt(name, wanted)))
            results = _as_list(again(*ctx.saved_tensors[: len(wanted)], *adjoints))
        else:
            results = torch.ops.weft.derived(name, True, wanted, [*ctx.saved_tensors, *adjoints])
        return tuple(results.pop(0) if is_wanted else None for is_wanted in wanted)

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(name, (torch.autograd.Function,), members)


_KEY = torch._C.DispatchKey


@functools.cache
def _goes_straight_to_cpu(raw_keys: int) -> bool:
    """Whether no mode, tracer or subclass waits behind autograd."""
    keys = torch._C.DispatchKeySet.from_raw_repr(raw_keys) & torch._C._after_autograd_keyset
    return bool(
        keys.remove(_KEY.ADInplaceOrView).remove(_KEY.BackendSelect).highestPriorityTypeId() == _KEY.CPU
    )


def register(
    op: Any,
    implementation: Callable[..., Any],
    operator: _core.Operator,
    schedule: _core.Schedule | None,
    saved: Sequence[str] | None,
    make_op: Callable[[_core.Operator], Any],
) -> None:
    name = op.name().removeprefix("weft::")
    _registered[name] = _Registered(operator, schedule, saved)
    function = _function_for(name, op, make_op)

    def with_autograd(keys: Any, *inputs: torch.Tensor) -> Any:
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*inputs):
            if operator.updates:
                raise _core.Error(
                    f"operator '{operator.name}' updates an input in place, so it has no gradient in PyTorch"
                )
            return function.apply(*inputs)
        # A second dispatch would cost as much as all the rest of a small call.
        if _goes_straight_to_cpu(keys.raw_repr()):
            return implementation(*inputs)
        with torch._C._AutoDispatchBelowAutograd():
            return op(*inputs)

    _library.impl(name, with_autograd, "Autograd", with_keyset=True)

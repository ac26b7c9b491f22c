"""Tutorial 11: trains a PyTorch model with a Weft operator in it. Nobody writes the backward pass."""

from collections.abc import Callable
from typing import Any

import torch
import weft
import weft.torch
from weft import Operator, f32


# A gated recurrence, as plain loops.
@weft.script
def gated_scan(gate: Any, x: Any) -> Any:
    batch, steps, width = x.shape
    y = weft.output(f32, x.shape)
    for b in range(batch):
        for c in range(width):
            state = 0.0
            for t in range(steps):
                kept = weft.sigmoid(gate[b, t, c])
                state = kept * state + (1 - kept) * x[b, t, c]
                y[b, t, c] = state
    return y


inputs = [weft.input(name, f32, ("batch", "steps", "width")) for name in ("gate", "x")]
scan = Operator("gated_scan", inputs, gated_scan(*inputs))

# The gradient is an operator too, which can be read, checked and scheduled.
print(weft.gradient(scan))
weft.check_gradient(scan, [torch.randn(2, 5, 3), torch.randn(2, 5, 3)])


def plain_scan(gate: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    states = [torch.zeros_like(x[:, 0])]
    for kept, new in zip(gate.sigmoid().unbind(1), x.unbind(1), strict=True):
        states.append(kept * states[-1] + (1 - kept) * new)
    return torch.stack(states[1:], 1)


def losses_with(recurrence: Callable[..., Any]) -> torch.Tensor:
    """The model learns to give the mean of the last three numbers that it has seen."""
    torch.manual_seed(0)
    first, last = torch.nn.Linear(1, 32), torch.nn.Linear(16, 1)
    optimizer = torch.optim.Adam([*first.parameters(), *last.parameters()], 0.02)
    losses = []
    for _ in range(100):
        x = torch.randn(32, 20, 1)
        wanted = x.unfold(1, 3, 1).mean(-1)
        loss = torch.nn.functional.mse_loss(last(recurrence(*first(x).chunk(2, -1)))[:, 2:], wanted)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


ours, plain = losses_with(weft.torch.op(scan)), losses_with(plain_scan)
torch.testing.assert_close(ours, plain, rtol=1e-3, atol=0)
assert ours[-1] < ours[0] / 4
print(f"From {ours[0]:.4f} to {ours[-1]:.4f}, and the losses agree with PyTorch's at every step")

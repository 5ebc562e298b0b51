"""One step of Adam on one parameter, and the bits that 1-bit Adam sends."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from foothill._ops.forms import bundled
from foothill._ops.npu.namespace import operator
from foothill._ops.registry import require

# The new parameter, from the call and, in fp32, the old one, the gradient and the new moments.
_Update = Callable[[Any, Tensor, Tensor, Tensor, Tensor], Tensor]


def _optimizer(head: str) -> Callable[[_Update], _Update]:
    """The parameter and its moments come as out=(var, m, v), which the vendor registers as one list."""

    def define(update: _Update) -> _Update:
        def step(call: Any) -> tuple[Tensor, ...]:
            state, grad = getattr(call, "out", ()), call.grad
            require(len(state) == 3, "the parameter and its two moments must be given as out=(var, m, v)")
            is_alike = all((each.shape, each.dtype) == (grad.shape, grad.dtype) for each in state)
            require(is_alike, "var, m and v must be {} of {}, as grad is", grad.shape, grad.dtype)
            var, m, v = (each.float() for each in state)
            grad = -grad.float() if getattr(call, "maximize", False) else grad.float()
            m, v = m.lerp(grad, 1 - call.beta1), v.lerp(grad * grad, 1 - call.beta2)
            if getattr(call, "amsgrad", False):
                require(call.max_grad_norm is not None, "amsgrad needs max_grad_norm")
                v = v.maximum(call.max_grad_norm)
            results = update(call, var, grad, m, v), m, v
            return tuple(target.copy_(result) for target, result in zip(state, results, strict=True))

        step.__doc__ = update.__doc__
        for form in (head, head.replace("(", ".out(") + ", *, Tensor(a!)[] out"):
            bundled(operator, f"{form}) -> (Tensor, Tensor, Tensor)")(step)
        return update

    return define


def _correction(power: float, like: Tensor) -> Tensor:
    """A tensor, since dividing by it when it is zero must not raise."""
    return like.new_full((), 1 - power)


@_optimizer(
    "npu_apply_adam(Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar beta1, Scalar beta2, Scalar epsilon, "
    "Tensor grad, bool? use_locking, bool? use_nesterov"
)
def _adam(call: Any, var: Tensor, grad: Tensor, m: Tensor, v: Tensor) -> Tensor:
    """Adam in place on `out=(var, m, v)`, in TensorFlow's form. The powers are those of this step."""
    rate = call.lr * _correction(call.beta2_power, var).sqrt() / _correction(call.beta1_power, var)
    return var.addcdiv((m.lerp(grad, 1 - call.beta1) if call.use_nesterov else m) * -rate, v.sqrt() + call.epsilon)


@_optimizer(
    "npu_apply_adam_w(Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar weight_decay, Scalar beta1, "
    "Scalar beta2, Scalar epsilon, Tensor grad, Tensor? max_grad_norm, bool? amsgrad, bool? maximize"
)
def _adam_w(call: Any, var: Tensor, grad: Tensor, m: Tensor, v: Tensor) -> Tensor:
    """AdamW in place on `out=(var, m, v)`. The powers are those of the step before. With `amsgrad`, v takes the larger
    of itself and `max_grad_norm`."""
    denominator = (v / (1 - call.beta2_power * call.beta2)).sqrt_().add_(call.epsilon)
    decayed: Tensor = var * (1 - call.lr * call.weight_decay)
    return decayed.sub_(m / (1 - call.beta1_power * call.beta1) / denominator, alpha=call.lr)


def _as_rows(values: Tensor, size: int) -> Tensor:
    require(size > 0 and values.numel() % size == 0, "{} values do not make {} rows", values.numel(), size)
    return values.view(size, values.numel() // size)


def _shifts(like: Tensor) -> Tensor:
    require(like.dim() == 1, "the input must be 1-D, but has shape {}", like.shape)
    return torch.arange(8, dtype=torch.uint8, device=like.device)


@operator("npu_sign_bits_pack(Tensor self, int size) -> Tensor")
def npu_sign_bits_pack(self: Tensor, size: int) -> Tensor:
    """A bit for each value that is not negative, the first in a byte's lowest, as `size` rows."""
    shifts = _shifts(self)
    bits = functional.pad((self >= 0).byte(), (0, -self.shape[0] % 8)).view(-1, 8)
    return _as_rows((bits << shifts).sum(1, dtype=torch.uint8), size)


@operator("npu_sign_bits_unpack(Tensor input, int size, ScalarType dtype) -> Tensor")
def npu_sign_bits_unpack(input: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    """1 or -1 for each bit, as `size` rows."""
    require(dtype in (torch.float16, torch.float32), "dtype must be float16 or float32, but is {}", dtype)
    return _as_rows((input[:, None] >> _shifts(input) & 1).to(dtype) * 2 - 1, size)

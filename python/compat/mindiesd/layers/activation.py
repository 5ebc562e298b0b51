import torch
from torch import Tensor, nn
from torch.nn import functional

from mindiesd._checks import check_choice, check_type


class GELU(nn.Module):
    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, hidden_states: Tensor) -> Tensor:
        check_choice(("none", "tanh", "fast"), approximate=self.approximate)
        if self.approximate == "fast":
            fast: Tensor = torch.ops.npu.npu_fast_gelu(hidden_states)
            return fast
        return functional.gelu(hidden_states, approximate=self.approximate)


ACTIVATION_FUNCTIONS: dict[str, nn.Module] = {
    "swish": nn.SiLU(),
    "silu": nn.SiLU(),
    "mish": nn.Mish(),
    "relu": nn.ReLU(),
    "gelu": GELU(),
    "gelu-tanh": GELU("tanh"),
    "gelu-fast": GELU("fast"),
}


def get_activation_layer(act_type: str) -> nn.Module:
    check_type(str, act_type=act_type)
    check_choice(ACTIVATION_FUNCTIONS, act_type=act_type.lower())
    return ACTIVATION_FUNCTIONS[act_type.lower()]

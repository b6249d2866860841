"""Emulation of bf16 arithmetic on a CPU that lacks it."""

from unittest.mock import patch

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

MATRIX_PRODUCTS = (
    functional.linear,
    functional.scaled_dot_product_attention,
    torch.matmul,
    torch.Tensor.matmul,
    torch.Tensor.__matmul__,
)


class Bf16Arithmetic(TorchFunctionMode):
    """Accumulates products in fp32 and then rounds them, as the hardware does.

    torch's own fallback for the missing instructions is many times slower.
    """

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function not in MATRIX_PRODUCTS or not _is_bf16(args[0]):
            return function(*args, **kwargs)
        assert _is_bf16(args[1]), "the real operation rejects mixed types"
        return function(
            *map(_to_fp32, args), **{k: _to_fp32(v) for k, v in kwargs.items()}
        ).bfloat16()


def _is_bf16(value):
    return getattr(value, "dtype", None) == torch.bfloat16


def _to_fp32(value):
    return value.float() if _is_bf16(value) else value


def load_in_bf16(model):
    with patch("torch.cpu.get_capabilities", lambda: {"avx512_bf16": True}):
        model.warm_up()
    return model

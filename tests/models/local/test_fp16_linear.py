"""Weights stored in fp16 and multiplied in fp32."""

import pytest
import torch

from eigendoubt.models.local import fp16_linear

pytestmark = pytest.mark.skipif(not fp16_linear.is_available(), reason="needs an x86 processor")


def test_packing_preserves_shared_weights():
    torch.manual_seed(0)
    table, reused_layer = torch.nn.Embedding(300, 64), torch.nn.Linear(64, 64)
    head = torch.nn.Linear(64, 300)
    head.weight = table.weight
    model = torch.nn.Sequential(table, reused_layer, torch.nn.Linear(64, 64), reused_layer, head)
    tokens = torch.arange(300)
    with torch.no_grad():
        expected = model(tokens).numpy()
        fp16_linear.convert_model(model)
        fp16_linear.pack_weights(model)
        assert model[4].packed is not None
        assert model(tokens).numpy() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(1,), (2, 7)])
def test_weights_are_packed_after_enough_passes_and_give_the_same_output(dtype, shape):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(700, 900), torch.nn.Linear(900, 5, bias=False))
    fp16_linear.convert_model(model.to(dtype))
    states = torch.randn(*shape, 700)
    with torch.inference_mode():
        first = model(states)
        assert [layer.packed for layer in model] == [None, None]
        *_, last = [model(states) for _ in range(fp16_linear.MAX_UNPACKED_PASSES)]
    assert all(layer.packed is not None for layer in model)
    assert last.numpy() == pytest.approx(first.numpy(), abs=1e-5)


def test_conversion_skips_quantised_weights():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4))
    model[0].weight = torch.nn.Parameter(torch.ones(8, 1, dtype=torch.uint8), requires_grad=False)
    fp16_linear.convert_model(model)
    assert model[0].weight.dtype == torch.uint8

"""Weights stored in 16 bits and multiplied in 32, for x86 processors without bf16.

A decoding step is bound by memory bandwidth, so this halves its time as well as its memory.
The fastest kernel needs packed weights. Packing takes longer than decoding a short answer, and
torch cannot serialize the result. So a model first multiplies directly from its checkpoint, and
is packed after `MAX_UNPACKED_PASSES` forward passes.
"""

import ctypes
import mmap
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import torch

EXCLUDED_LAYER_SUFFIX = "dt_proj"  # State-space layers multiply by its weight without calling it.
MAX_UNPACKED_PASSES = 16  # Their total overhead about equals the time that packing takes.
ROWS_PER_PASS = 128  # This many input rows add the overhead of one more pass.
BLOCK_ELEMENTS = 2**19  # Weights converted to fp32 at a time: they must fit in the CPU cache.
ROW_ALIGNMENT = 16  # For other row counts, the fp32 kernel takes up to twice as long.


def is_available() -> bool:
    return "fbgemm" in torch.backends.quantized.supported_engines and hasattr(
        torch.ops.quantized, "linear_dynamic_fp16"
    )


class Fp16Linear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear, packer: "Packer", is_shared: bool) -> None:
        super().__init__()
        self.packer, self.is_shared = packer, is_shared
        self.raw_weight = linear.weight.detach()
        self.bias_fp32 = None if linear.bias is None else linear.bias.detach().float().clone()
        self.packed: Any = None
        self.pass_count = 0.0
        # Some models read their layers' type or device from this attribute.
        self.weight = torch.empty(0)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        if self.packed is None:
            with self.packer.lock:
                self.pass_count += 1 + states.shape[:-1].numel() / ROWS_PER_PASS
                if self.packed is None and self.pass_count <= MAX_UNPACKED_PASSES:
                    return self._multiply_unpacked(states)
                self.packer.pack()
        return torch.ops.quantized.linear_dynamic_fp16(states.contiguous(), self.packed)

    def _multiply_unpacked(self, states: torch.Tensor) -> torch.Tensor:
        output_size, input_size = self.raw_weight.shape
        rows = states.reshape(-1, input_size)
        count, step = len(rows), max(1, BLOCK_ELEMENTS // input_size)
        if count > ROW_ALIGNMENT // 4:
            rows = torch.nn.functional.pad(rows, (0, 0, 0, -count % ROW_ALIGNMENT))
        buffer, product = rows.new_empty(step, input_size), rows.new_empty(output_size, len(rows))
        for block, part in zip(self.raw_weight.split(step), product.split(step), strict=True):
            # Packing rounds fp32 weights, and results must not depend on when it happens.
            rounded = block.half() if block.element_size() > 2 else block
            torch.mm(buffer[: len(block)].copy_(rounded), rows.T, out=part)
        result = product.T[:count].contiguous().view(*states.shape[:-1], output_size)
        return result if self.bias_fp32 is None else result.add_(self.bias_fp32)

    def pack(self, buffer: torch.Tensor) -> None:
        raw_weight = self.raw_weight
        weight_fp32 = buffer[: raw_weight.numel()].view(raw_weight.shape).copy_(raw_weight)
        self.packed = torch.ops.quantized.linear_prepack_fp16(weight_fp32, self.bias_fp32)
        del self.raw_weight
        if not self.is_shared:
            _release_pages(raw_weight)


class Fp16Embedding(torch.nn.Module):
    """Converts to fp32 only the rows that are looked up."""

    def __init__(self, table: torch.nn.Embedding) -> None:
        super().__init__()
        self.raw_weight = table.weight.detach()
        self.num_embeddings, self.embedding_dim = self.raw_weight.shape
        self.padding_idx = table.padding_idx
        # A model infers its dtype and device from its parameters, and may have no others.
        self.placeholder = torch.nn.Parameter(torch.empty(0), requires_grad=False)

    @cached_property
    def weight(self) -> torch.Tensor:
        return self.raw_weight.float()

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.embedding(input, self.raw_weight).float()


class Packer:
    """Packs all of a model's layers in parallel, since packing one layer uses only one core."""

    def __init__(self) -> None:
        self.pending_layers: list[Fp16Linear] = []
        self.lock = threading.RLock()

    def pack(self) -> None:
        """Pack the pending layers. Peak memory stays near one copy of the weights."""
        thread_state = threading.local()

        def pack_layer(layer: Fp16Linear) -> None:
            # One buffer per thread avoids heap fragmentation. The largest layers come first.
            if not hasattr(thread_state, "buffer"):
                thread_state.buffer = torch.empty(layer.raw_weight.numel())
            layer.pack(thread_state.buffer)

        with self.lock, ThreadPoolExecutor(min(torch.get_num_threads(), 8)) as pool:
            layers = [layer for layer in self.pending_layers if layer.packed is None]
            list(pool.map(pack_layer, sorted(layers, key=lambda layer: -layer.raw_weight.numel())))
            self.pending_layers = []


def convert_model(model: Any) -> None:
    """Make `model` compute in fp32, in place, without copying its large weights yet."""
    reference_counts = Counter(
        item.data_ptr() for _, item in model.named_parameters(remove_duplicate=False)
    )
    packer = Packer()
    for name, module in list(model.named_modules()):
        if type(module) is torch.nn.Embedding and module.max_norm is None:
            model.set_submodule(name, Fp16Embedding(module))
        elif (
            type(module) is torch.nn.Linear
            and module.weight.is_floating_point()
            and not name.endswith(EXCLUDED_LAYER_SUFFIX)
        ):
            packer.pending_layers.append(
                Fp16Linear(module, packer, reference_counts[module.weight.data_ptr()] > 1)
            )
            model.set_submodule(name, packer.pending_layers[-1])
    for parameter in model.parameters():
        if parameter.is_floating_point():  # Quantised weights are packed into integers.
            parameter.data = parameter.data.float()


def pack_weights(model: Any) -> None:
    """Pack the layers that `convert_model` left unpacked."""
    for packer in {layer.packer for layer in model.modules() if isinstance(layer, Fp16Linear)}:
        packer.pack()


def _release_pages(tensor: torch.Tensor) -> None:
    """Release the pages of `tensor`, which stay resident while its checkpoint is mapped.

    This zeroes anonymous memory, so nothing else may be using the tensor.
    """
    if sys.platform == "linux" and tensor.is_contiguous():
        page_offset = -tensor.data_ptr() % mmap.PAGESIZE
        page_count = max(0, tensor.nbytes - page_offset) // mmap.PAGESIZE
        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(tensor.data_ptr() + page_offset),
            ctypes.c_size_t(page_count * mmap.PAGESIZE),
            mmap.MADV_DONTNEED,
        )

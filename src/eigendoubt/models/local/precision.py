"""Choosing the device, and the fastest data type that preserves a model's outputs."""

from collections.abc import Callable
from typing import Any

import torch
import transformers

from ...errors import SetupError, summarize_error
from . import fp16_linear

transformers.logging.set_verbosity_error()
# Disable the progress bars for loading from disk. Downloads have separate ones.
transformers.logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": 1}))


def choose_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise SetupError(f"--device {name} cannot be used here: {summarize_error(error)}") from None


def choose_dtype(device: torch.device, config: Any = None) -> torch.dtype:
    """Return the compute type. A model trained in bf16 keeps it, since fp16 may overflow."""
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        has_bf16 = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
        return torch.bfloat16 if has_bf16 else torch.float32
    has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    is_trained_in_bf16 = getattr(config, "dtype", None) in (torch.bfloat16, "bfloat16")
    return torch.bfloat16 if has_bf16 or is_trained_in_bf16 else torch.float16


def can_use_fp16_linear(device: torch.device) -> bool:
    return (
        device.type == "cpu"
        and choose_dtype(device) == torch.float32
        and fp16_linear.is_available()
    )


def prepare_for_inference(model: Any, device: torch.device) -> Any:
    if can_use_fp16_linear(device):
        fp16_linear.convert_model(model)
    if device.type == "cuda":
        # cuDNN builds a plan for each new shape, and nearly every pass here has one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    is_on_device = getattr(model, "hf_device_map", None) or getattr(
        model, "is_loaded_in_8bit", False
    )
    return (model if is_on_device else model.to(device)).eval().requires_grad_(False)


def load_weights(
    auto_class: str,
    source: str,
    device: torch.device,
    adapt: Callable[[Any], None] | None = None,
    **options: Any,
) -> Any:
    """Load a model for inference. If it does not fit on one GPU, shard it across all of them."""
    config = transformers.AutoConfig.from_pretrained(source, **options)
    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    is_multimodal = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if auto_class == "AutoModelForCausalLM" and is_multimodal and not is_causal:
        auto_class = "AutoModelForImageTextToText"
    # Packing converts layer by layer, so the whole model is never held in 32 bits.
    dtype = "auto" if can_use_fp16_linear(device) else choose_dtype(device, config)

    def load_model(**placement: Any) -> Any:
        model_class = getattr(transformers, auto_class)
        model = model_class.from_pretrained(source, dtype=dtype, **options, **placement)
        if adapt:
            adapt(model)
        return model

    try:
        return prepare_for_inference(load_model(), device)
    except torch.OutOfMemoryError:
        if device.index is not None or torch.cuda.device_count() < 2:
            raise
    torch.cuda.empty_cache()  # Outside `except`, whose traceback references the first copy.
    return prepare_for_inference(load_model(device_map="auto"), device)

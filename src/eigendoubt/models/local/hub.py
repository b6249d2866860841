"""Resolving a hub model's revision, and loading its weights on first use."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ...errors import DoubtError, SetupError, summarize_error
from ...utils.digest import compute_digest

CONFIG_FILES = ("config.json", "modules.json")  # A static embedder may have only the second.
# The commit of each default model. The shipped weights were fitted to these commits' outputs.
MODEL_REVISIONS = {
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli": "6f5cf0a2b59cabb106aca4c287eed12e357e90eb",
    "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7": (
        "b5113eb38ab63efdd7f280f8c144ea8b13f978ce"
    ),
    "cross-encoder/stsb-roberta-large": "2b12c2c0088918e76151fd5937b7bba986ef1f98",
    "sentence-transformers/all-mpnet-base-v2": "e8c3b32edf5434bc2275fc9bab85f82640a19130",
}
Loaded = TypeVar("Loaded")


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """The imports create a million long-lived objects, which each collection would traverse."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class HubModel:
    """A model named by hub name or directory. Subclasses load it on first use."""

    def __init__(self, name: str, device: str | None = None) -> None:
        self.name, self.device = name, device

    @cached_property
    def _snapshot_directory(self) -> Path:
        """The directory in the hub's cache. It may contain only the model's config."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import RemoteEntryNotFoundError

        revision = MODEL_REVISIONS.get(self.name)
        with self.translate_load_errors():
            for config in CONFIG_FILES:
                path = try_to_load_from_cache(self.name, config, revision=revision)
                if isinstance(path, str):
                    return Path(path).parent
            with suppress(RemoteEntryNotFoundError):
                return Path(hf_hub_download(self.name, CONFIG_FILES[0], revision=revision)).parent
            return Path(hf_hub_download(self.name, CONFIG_FILES[1], revision=revision)).parent

    @cached_property
    def revision(self) -> str | None:
        """The pinned commit, or else the cached one: a push to the hub changes no results."""
        return None if Path(self.name).is_dir() else self._snapshot_directory.name

    @cached_property
    def identity(self) -> str:
        if self.revision:
            return f"{self.name}@{self.revision}"
        directory = Path(self.name).resolve()
        files = sorted(path for path in directory.rglob("*") if path.is_file())
        file_stats = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        return f"{directory.name}@{compute_digest(file_stats).hex()}"

    def get_file(self, name: str) -> Path:
        """Return the path of the model's file `name`, and download it if it is not on disk."""
        from huggingface_hub import hf_hub_download

        path = (self._snapshot_directory if self.revision else Path(self.name)) / name
        if path.exists() or not self.revision:
            return path
        return Path(hf_hub_download(self.name, name, revision=self.revision))

    @cached_property
    def loaded(self) -> Any:
        """A tuple of the tokenizer, the torch model, and any objects specific to the subclass."""
        raise NotImplementedError

    @property
    def tokenizer(self) -> Any:
        return self.loaded[0]

    @property
    def torch_model(self) -> Any:
        return self.loaded[1]

    def warm_up(self) -> None:
        """Load and pack the weights now, so that no later call has that latency."""
        model = self.torch_model
        from . import fp16_linear

        fp16_linear.pack_weights(model)

    @contextmanager
    def translate_load_errors(self) -> Iterator[None]:
        try:
            yield
        except DoubtError:
            raise
        except Exception as error:  # Each library and each backend has its own types.
            raise SetupError(
                f"cannot load the model {self.name!r}, as a directory or from the hub: "
                f"{summarize_error(error)}"
            ) from error

    def load_from_cache_or_hub(self, load: Callable[..., Loaded], required_file: str) -> Loaded:
        """Return `load(source, **options)`. Contact the hub only if files are missing.

        Without `required_file`, `load` would silently use defaults instead of failing.
        """
        if not self.revision:
            with self.translate_load_errors():
                return load(self.name)
        from huggingface_hub import try_to_load_from_cache

        with self.translate_load_errors():
            # The cache also records which files the model is known not to have.
            if try_to_load_from_cache(self.name, required_file, revision=self.revision):
                with suppress(OSError, ValueError, TypeError):  # A file is missing.
                    return load(str(self._snapshot_directory), local_files_only=True)
            return load(self.name, revision=self.revision)

    @pause_garbage_collection()
    def load(self, auto_class: str, adapt: Callable[[Any], None] | None = None) -> tuple[Any, Any]:
        """Return the tokenizer and the optimized model. `adapt` modifies the weights first."""
        _ = self.revision  # An invalid name fails before the slow imports.
        import transformers

        from .precision import choose_device, load_weights

        device = choose_device(self.device)

        def load_tokenizer_and_model(source: str, **options: Any) -> tuple[Any, Any]:
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
            return tokenizer, load_weights(auto_class, source, device, adapt, **options)

        return self.load_from_cache_or_hub(load_tokenizer_and_model, "tokenizer_config.json")

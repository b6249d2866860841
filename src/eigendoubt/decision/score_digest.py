"""The digest of the weights, models and settings that determine `risk`."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ..models.local.hub import MODEL_REVISIONS
from ..settings import DEFAULT_MAX_TOKENS, DEFAULT_MODEL, DEFAULT_SAMPLES, Settings
from ..utils.digest import compute_digest

PACKAGE_DIRECTORY = Path(__file__).parents[1]
WEIGHT_PATTERNS = ("*.json", "*.npz", "*.safetensors")
# The settings that the risk depends on. A calibration stores their values.
SAMPLING_SETTINGS = (
    *("model", "base_url", "verifier", "verifier_base_url", "system", "extra_body"),
    *("samples", "temperature", "top_p", "top_k", "max_tokens"),
)
BOUND_SETTINGS = (
    *SAMPLING_SETTINGS,
    "nli",
    "checker",
    "checker_base_url",
    "escalate",
    "answer_type",
)


def compute_score_digest(settings: Mapping[str, Any]) -> str:
    """Hash the shipped weight files, the pinned models, and the bound values of `settings`.

    A setting that is absent takes its default, so a changed default changes the digest.
    """
    values = {name: settings.get(name, getattr(Settings, name, None)) for name in BOUND_SETTINGS}
    defaults = (DEFAULT_MODEL, DEFAULT_SAMPLES, DEFAULT_MAX_TOKENS)
    return compute_digest(
        _hash_weight_files(PACKAGE_DIRECTORY), MODEL_REVISIONS, values, defaults
    ).hex()


@cache
def _hash_weight_files(directory: Path) -> dict[str, str]:
    paths = [path for pattern in WEIGHT_PATTERNS for path in directory.rglob(pattern)]
    return {path.relative_to(directory).as_posix(): _hash_file(path) for path in paths}


def _hash_file(path: Path) -> str:
    if path.suffix == ".json":  # Parsed, because git may convert its line endings.
        return compute_digest(json.loads(path.read_bytes())).hex()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

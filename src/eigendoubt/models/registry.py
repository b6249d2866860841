"""The models available to a run, each loaded on first use."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from threading import Thread
from typing import Any, Self

from ..settings import DEFAULT_MODEL, DEFAULT_NLI, MULTILINGUAL_NLI, Settings
from ..text.language import identify_languages
from ..utils import redaction
from ..utils.cache import Cache, get_prefix_cache_path
from .batching import Scheduler
from .cached_sampler import CachedSampler
from .encoders import Encoder
from .local import question_states, sentence_states
from .local.checker import TrainedChecker
from .local.cross_encoder import HubEntailer, HubSimilarity
from .local.embedder import HubEmbedder
from .local.sampler import LocalSampler


class ModelRegistry:
    def __init__(
        self, settings: Settings, user_models: Mapping[str, Any], cache: Cache | None
    ) -> None:
        """`user_models` maps a setting's name to the user's object that replaces that model."""
        self.settings, self.user_models, self.cache = settings, user_models, cache
        self.stored_settings = settings.to_stored_dict()
        self.scheduler = Scheduler()
        self._entailers: dict[str, Encoder] = {}
        self._sentence_state_encoders: dict[str, Encoder] = {}
        self._checkers: dict[bool, Encoder] = {}
        self._samplers: dict[object, CachedSampler] = {}

    def get_sampler(self, role: str) -> CachedSampler:
        """`role` is model, clarifier, verifier or checker."""
        settings = self.settings
        if role == "clarifier" and not settings.clarifier:
            role = "model"
        name = getattr(settings, role) or DEFAULT_MODEL
        url = getattr(settings, "base_url" if role == "model" else f"{role}_base_url")
        key = (role,) if url or role in self.user_models else name  # Local weights are loaded once.
        if key not in self._samplers:
            sampler = self.user_models.get(role) or self._create_sampler(role, name, url)
            self._samplers[key] = CachedSampler(sampler, self.cache, self.scheduler)
        return self._samplers[key]

    def _create_sampler(self, role: str, name: str, url: str | None) -> Any:
        settings = self.settings
        if url is None:
            # Load the language identifier in parallel with the import of torch.
            Thread(target=identify_languages, args=[()], daemon=True).start()
            return LocalSampler(name, settings.device, get_prefix_cache_path())
        from .endpoint.connection import Connection
        from .endpoint.sampler import EndpointSampler

        key_variable = f"EIGENDOUBT_{role.upper()}_KEY"
        headers = settings.headers if role == "model" else {}
        body_secrets = redaction.find_body_secrets(settings.extra_body)
        connection = Connection(
            url, key_variable, settings.concurrency, settings.timeout, body_secrets, headers
        )
        return EndpointSampler(name, connection, settings.extra_body if role == "model" else {})

    def with_model(self, name: str) -> Self:
        """Return a registry that shares these models, but samples the endpoint's model `name`."""
        from .endpoint.sampler import EndpointSampler

        current: Any = self.get_sampler("model").model
        return self.with_sampler(
            EndpointSampler(name, current.connection, current.extra_body),
            replace(self.settings, model=name),
        )

    def with_sampler(self, sampler: Any, settings: Settings) -> Self:
        """Return a registry that shares these models, with `sampler` in the `model` role."""
        _ = self.embedder  # Create the lazy models now, so that the copy shares them.
        for role in self.sampling_roles:
            self.get_sampler(role)
        registry = copy(self)
        registry.settings, registry.user_models = settings, {**self.user_models, "model": sampler}
        registry.stored_settings = registry.settings.to_stored_dict()
        registry._samplers = self._samplers | {
            ("model",): CachedSampler(sampler, self.cache, self.scheduler)
        }
        return registry

    @property
    def sampling_roles(self) -> list[str]:
        """The roles that language models have in this run."""
        settings = self.settings
        optional_roles = {"verifier": settings.verifier, "checker": settings.checker_base_url}
        return ["model", "clarifier", *(role for role, name in optional_roles.items() if name)]

    def uses_default_model(self, role: str) -> bool:
        sampler = self.get_sampler(role).model
        return isinstance(sampler, LocalSampler) and sampler.name == DEFAULT_MODEL

    def _create_encoder(self, kind: str, model: Any, method: str) -> Encoder:
        return Encoder(kind, model, getattr(model, method), self.cache, self.scheduler)

    @cached_property
    def embedder(self) -> Encoder:
        model = self.user_models.get("embedder") or HubEmbedder(
            self.settings.embedder, self.settings.device
        )
        return self._create_encoder("embedding", model, "embed")

    def _get_entailer_by_name(self, name: str, user_model: Any = None) -> Encoder:
        if name not in self._entailers:
            model = user_model or HubEntailer(name, self.settings.device)
            self._entailers[name] = self._create_encoder("entailment", model, "entail")
        return self._entailers[name]

    @property
    def nli(self) -> Encoder:
        return self._get_entailer_by_name(self.settings.nli, self.user_models.get("nli"))

    @property
    def classifier(self) -> Encoder:
        """The entailment model that `--checker` names."""
        return self._get_entailer_by_name(
            str(self.settings.checker), self.user_models.get("checker")
        )

    def get_entailer(self, english: bool) -> Encoder:
        """Return `nli`, or its multilingual counterpart if it is the default and not `english`."""
        if english or self.settings.nli != DEFAULT_NLI:
            return self.nli
        return self._get_entailer_by_name(MULTILINGUAL_NLI)

    def get_checker(self, english: bool) -> Encoder:
        """Return the trained checker for English, or else the multilingual checker."""
        if english not in self._checkers:
            model = TrainedChecker(english, self.settings.device)
            self._checkers[english] = self._create_encoder("checks", model, "check")
        return self._checkers[english]

    def get_sentence_state_encoder(self, english: bool) -> Encoder:
        """Return the ambiguity probe's input encoder: always a default entailment model."""
        name = DEFAULT_NLI if english else MULTILINGUAL_NLI
        if name not in self._sentence_state_encoders:
            model = self._get_entailer_by_name(name).model
            kind = f"sentences-{'-'.join(map(str, sentence_states.LAYERS))}"
            compute = partial(sentence_states.compute_sentence_states, model)
            self._sentence_state_encoders[name] = Encoder(
                kind, model, compute, self.cache, self.scheduler
            )
        return self._sentence_state_encoders[name]

    @cached_property
    def similarity(self) -> Encoder:
        model = HubSimilarity(self.settings.get_param("cocoa.model"), self.settings.device)
        return self._create_encoder("similarity", model, "compare")

    @cached_property
    def question_state_encoder(self) -> Encoder:
        sampler: Any = self.get_sampler("model").model
        kind = f"states-{question_states.CONFIGURATION_DIGEST}"
        compute = partial(question_states.compute_question_states, sampler)
        return Encoder(kind, sampler, compute, self.cache, self.scheduler, max_batch_size=16)

    async def close(self) -> None:
        for sampler in self._samplers.values():
            if connection := getattr(sampler.model, "connection", None):
                await connection.close()
        self.scheduler.close()
        if self.cache:
            self.cache.close()

"""Loading at start-up what the proxy's verdicts use. Any other model loads on first use."""

import asyncio

from ..pipeline import Engine
from ..schema.check import CheckRequest
from ..text.language import identify_languages
from ..text.quantities import find_quantities

WARM_UP_REQUEST = CheckRequest("Is it ready?", "It works.", ("It is ready.",))


async def warm_up_models(engine: Engine, check_ambiguity: bool) -> None:
    """Load the language models, the checkers, and any encoder that the user named."""
    models, settings = engine.models, engine.settings
    uses_trained_checker = settings.escalate or not settings.checker_base_url
    encoders = [models.get_checker(english=True)] if uses_trained_checker else []
    if settings.checker and not settings.checker_base_url:
        encoders.append(models.classifier)
    # An explicitly named model is loaded now, so that an invalid name fails at start-up.
    if check_ambiguity or "nli" in engine.explicit_settings:
        encoders.append(models.nli)
    if "embedder" in engine.explicit_settings:
        encoders.append(models.embedder)
    samplers = [models.get_sampler(role).model for role in models.sampling_roles]
    for model in (*(encoder.model for encoder in encoders), *samplers):
        if hasattr(model, "warm_up"):
            await asyncio.wrap_future(models.scheduler.executor.submit(model.warm_up))
    if uses_trained_checker:
        await models.get_checker(english=True)([WARM_UP_REQUEST])
    # These load lookup tables on first use, which would block every pending request.
    identify_languages([WARM_UP_REQUEST.source])
    find_quantities("1 km")

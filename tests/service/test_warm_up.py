"""Which models the service loads at start-up."""

import pytest
from support import fakes

from eigendoubt import Doubt
from eigendoubt.models import registry
from eigendoubt.service.warm_up import warm_up_models

ENDPOINT_URL = "http://127.0.0.1:1/v1"  # Start-up sends no request.
REMOTE_MODEL = {"model": "mock", "base_url": ENDPOINT_URL}
REMOTE_CHECKER = {"checker": "mock", "checker_base_url": ENDPOINT_URL}


@pytest.fixture
def used_models(monkeypatch):
    """The labels of the models that have been loaded or run."""
    labels = set()

    def make_recording_class(label):
        class RecordingModel:
            identity = name = label

            def __init__(self, *_):
                pass

            def warm_up(self, *_):
                labels.add(label)

            def check(self, requests):
                labels.add(label)
                return fakes.Checker().check(requests)

            embed = entail = sample = warm_up

        return RecordingModel

    monkeypatch.setattr(registry, "TrainedChecker", make_recording_class("checker"))
    monkeypatch.setattr(registry, "HubEntailer", make_recording_class("entailer"))
    monkeypatch.setattr(registry, "HubEmbedder", make_recording_class("embedder"))
    monkeypatch.setattr(registry, "LocalSampler", make_recording_class("sampler"))
    return labels


@pytest.mark.parametrize(
    ("options", "check_ambiguity", "expected"),
    [
        ({}, False, {"checker", "sampler"}),
        (REMOTE_MODEL, False, {"checker"}),
        (REMOTE_MODEL, True, {"checker", "entailer"}),
        (REMOTE_MODEL | {"nli": "a", "embedder": "b"}, False, {"checker", "entailer", "embedder"}),
        (REMOTE_MODEL | {"checker": "classifier"}, False, {"checker", "entailer"}),
        (REMOTE_MODEL | REMOTE_CHECKER, False, set()),
        (REMOTE_MODEL | REMOTE_CHECKER | {"escalate": True}, False, {"checker"}),
    ],
)
def test_only_models_that_verdicts_use_or_the_user_named_are_loaded(
    used_models, options, check_ambiguity, expected
):
    with Doubt(**options) as doubt:
        doubt.engine.loop.run_blocking(warm_up_models(doubt.engine, check_ambiguity))
    assert used_models == expected

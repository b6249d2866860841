import pytest

from eigendoubt.pipeline import ModelSession


@pytest.fixture(autouse=True)
def set_probe_logit(request, monkeypatch):
    """Replaces the ambiguity probe with a constant, unless the test is marked `integration`."""

    def set_logit(logit):
        async def run_probe(self, text, can_generate):
            return logit

        monkeypatch.setattr(ModelSession, "run_probe", run_probe)

    if not request.node.get_closest_marker("integration"):
        set_logit(0.0)
    return set_logit

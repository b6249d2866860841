"""Pinned revisions, and loading without the network."""

import socket
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants
from support.programs import CHAT_MODEL, EMBEDDER_MODEL, NLI_MODEL

from eigendoubt import settings
from eigendoubt.models.local import precision
from eigendoubt.models.local.embedder import HubEmbedder
from eigendoubt.models.local.hub import MODEL_REVISIONS, HubModel

DEFAULT_MODELS = [
    settings.DEFAULT_MODEL,
    settings.DEFAULT_NLI,
    settings.MULTILINGUAL_NLI,
    settings.Settings.embedder,
    settings.EVIDENCE_PARAMS["cocoa.model"],
]


@pytest.mark.parametrize("name", DEFAULT_MODELS)
def test_a_newer_cached_commit_is_not_used(tmp_path, monkeypatch, name):
    repository, newer_commit = tmp_path / f"models--{name.replace('/', '--')}", "f" * 40
    (repository / "snapshots" / newer_commit).mkdir(parents=True)
    (repository / "snapshots" / newer_commit / "config.json").write_text("{}")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(newer_commit)

    def download_file(_, filename, revision=None):
        return str(repository / "snapshots" / (revision or newer_commit) / filename)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    model, expected = HubModel(name), MODEL_REVISIONS[name]
    assert model.get_file("README.md").parent.name == expected
    assert (
        model.load_from_cache_or_hub(lambda _, revision: revision, "tokenizer_config.json")
        == expected
    )


@pytest.mark.parametrize(
    ("files", "downloads"), [("required weights", False), ("required", True), ("weights", True)]
)
def test_hub_is_contacted_only_if_files_are_missing(tmp_path, monkeypatch, files, downloads):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repo, commit = tmp_path / "models--a--b", "0" * 40
    for name in ("config.json", *files.split()):
        (repo / "snapshots" / commit).mkdir(parents=True, exist_ok=True)
        (repo / "snapshots" / commit / name).write_text("")
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(commit)

    def load_source(source, revision=None, local_files_only=False):
        return Path(source, "weights").read_text() if local_files_only else revision

    assert HubModel("a/b").load_from_cache_or_hub(load_source, "required") == (
        commit if downloads else ""
    )


@pytest.mark.integration
@pytest.mark.parametrize("name", [CHAT_MODEL, NLI_MODEL, EMBEDDER_MODEL])
def test_a_downloaded_model_loads_without_the_network(monkeypatch, name):
    def load_model():
        if name == EMBEDDER_MODEL:
            return HubEmbedder(name, "cpu").warm_up()
        auto_class = (
            "AutoModelForCausalLM" if name == CHAT_MODEL else "AutoModelForSequenceClassification"
        )
        return HubModel(name, "cpu").load(auto_class)

    monkeypatch.setattr(precision, "prepare_for_inference", lambda model, _: model)
    load_model()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    for method in ("connect", "send", "sendall"):
        monkeypatch.setattr(socket.socket, method, lambda *_: pytest.fail("it used the network"))
    monkeypatch.setattr("ssl.SSLSocket.send", lambda *_: pytest.fail("it used the network"))
    load_model()

"""Loading by hub name, from a loopback mock of the hub."""

import hashlib
import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import srsly
import torch
from huggingface_hub import hf_hub_download
from support import ROOT, TEXTS, make_model_config, make_nlp, predict_scores

import spacy_weak
from spacy_weak.encoders.checkpoint import PINNED_CHECKPOINTS, Checkpoint
from spacy_weak.encoders.masked_lm import MaskedLanguageModel
from spacy_weak.encoders.sentence_encoder import SentenceEncoder
from spacy_weak.encoders.text_generator import TextGenerator
from spacy_weak.encoders.transformer import Transformer
from spacy_weak.errors import InputError

NAME = "some/encoder"
COMMIT = "a" * 40
PROMPTS_FILENAME = "config_sentence_transformers.json"


class HubRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        path = self.path.partition("?")[0]
        hub.requested_paths.append(path)
        if hub.is_down:
            return self.respond(503)
        files = {file.name: file.read_bytes() for file in hub.directory.iterdir()}
        if re.fullmatch(r"/api/models/[^/]+/[^/]+(/revision/\w+)?", path):
            listing = {"id": NAME, "siblings": [{"rfilename": name} for name in files]}
            return self.respond(200, json.dumps(listing).encode())
        if "/tree/" in path:
            return self.respond(200, b"[]")
        name = path.rpartition("/")[2]
        if name in hub.failing_filenames or (name not in files and hub.is_mirror):
            return self.respond(403)
        if name not in files:
            return self.respond(404, **{"X-Error-Code": "EntryNotFound"})
        return self.respond(200, files[name], ETag=hashlib.sha256(files[name]).hexdigest())

    do_HEAD = do_GET

    def respond(self, status, body=b"", **headers):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **headers}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tiny_encoder_path, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubRequestHandler) as server:
        server.directory = shutil.copytree(tiny_encoder_path, tmp_path / "served")
        server.requested_paths = []
        server.failing_filenames = []
        server.is_mirror = False
        server.is_down = False
        modules = [{"type": "sentence_transformers.models.Transformer", "path": ""}]
        srsly.write_json(server.directory / "modules.json", modules)
        url = f"http://127.0.0.1:{server.server_port}"
        for key, value in {
            "constants.ENDPOINT": url,
            "constants.HUGGINGFACE_CO_URL_TEMPLATE": url
            + "/{repo_id}/resolve/{revision}/{filename}",
            "constants.HF_HUB_CACHE": str(tmp_path / "hub"),
            "constants.HF_HUB_OFFLINE": False,
            "constants.HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "hf_api.api.endpoint": url,
        }.items():
            monkeypatch.setattr(f"huggingface_hub.{key}", value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def load_encoder():
    return SentenceEncoder.load(NAME, None, 128, 8)


@pytest.mark.parametrize("is_mirror", [False, True])
def test_load_cached_encoder_sends_no_hub_request(hub, is_mirror):
    hub.is_mirror = is_mirror
    (hub.directory / "README.md").write_text("---\nlicense: mit\n---\n")
    first = load_encoder()
    assert first.transformer.source == {
        "name": NAME,
        "commit": COMMIT,
        "licence": "mit",
        "notice": "",
    }
    hub.requested_paths.clear()
    assert load_encoder().to_dict() == first.to_dict()
    assert not hub.requested_paths


@pytest.mark.parametrize(
    ("model_class", "fixture"),
    [(MaskedLanguageModel, "tiny_masked_lm_path"), (TextGenerator, "tiny_generator_path")],
)
def test_load_cached_checkpoint_sends_no_hub_request(hub, request, model_class, fixture):
    hub.directory = Path(request.getfixturevalue(fixture))
    first = model_class.load(NAME)
    hub.requested_paths.clear()
    assert model_class.load(NAME).fingerprint == first.fingerprint
    assert not hub.requested_paths


@pytest.mark.parametrize(
    "failing_filename", [PROMPTS_FILENAME, "tokenizer_config.json", "model.safetensors"]
)
def test_load_resumes_after_failed_download(hub, failing_filename):
    srsly.write_json(hub.directory / PROMPTS_FILENAME, {"prompts": {"classification": "topic: "}})
    hub.failing_filenames = [failing_filename]
    with pytest.raises(InputError, match="network connection"):
        load_encoder()
    hub.failing_filenames = []
    encoder = load_encoder()
    assert (encoder.pooling_config.prefix, encoder.transformer.max_tokens) == ("topic: ", 64)


def cache_without_licence(hub, filenames):
    """Fill the hub cache as another library does."""
    (hub.directory / "README.md").write_text("---\nlicense: apache-2.0\n---\n")
    (hub.directory / "NOTICE").write_text("Copyright Example")
    for filename in filenames:
        hf_hub_download(NAME, filename)
    hub.requested_paths.clear()


@pytest.mark.parametrize("filenames", [["config.json"], ["config.json", "README.md"]])
def test_cached_checkpoint_downloads_missing_licence_files_once(hub, filenames):
    cache_without_licence(hub, filenames)
    source = Checkpoint.find(NAME).source
    assert (source["licence"], source["notice"]) == ("apache-2.0", "Copyright Example")
    hub.requested_paths.clear()
    assert Checkpoint.find(NAME).source == source
    assert not hub.requested_paths


def test_licence_download_is_deferred_while_hub_is_down(hub):
    cache_without_licence(hub, ["config.json"])
    hub.is_down = True
    assert Checkpoint.find(NAME).source["licence"] is None
    assert len(hub.requested_paths) == 1
    hub.is_down = False
    assert Checkpoint.find(NAME).source["licence"] == "apache-2.0"


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ("---\nlicense: 'MIT'  # See LICENSE.\n---\n", "mit"),
        ("\ufeff---\r\nlicense: mit\r\n---\r\n", "mit"),
        ("---\nlicense: [mit, gpl-3.0]\n---\n", None),
        ("---\nlicense: [\n---\n", None),
        ("license: mit\n", None),
    ],
)
def test_licence_is_read_from_model_card_metadata(tmp_path, card, expected):
    (tmp_path / "README.md").write_bytes(card.encode())
    assert Checkpoint.find(str(tmp_path)).source["licence"] == expected


def test_pinned_model_is_requested_by_commit(hub, monkeypatch):
    monkeypatch.setitem(PINNED_CHECKPOINTS, NAME, (COMMIT, "mit"))
    load_encoder()
    files = [path for path in hub.requested_paths if "/resolve/" in path]
    assert files
    assert all(COMMIT in path for path in files)


def test_every_default_model_is_pinned():
    files = [*Path(spacy_weak.__file__).parent.rglob("*.py"), *ROOT.glob("configs/*.cfg")]
    # A relative path has the same form as a hub model's name.
    setting = re.compile(r'(?<!_PATH) = "([\w-]+/[\w.-]+)"$', re.MULTILINE)
    assert {name for file in files for name in setting.findall(file.read_text("utf-8"))} == {
        *PINNED_CHECKPOINTS
    }


def test_every_pinned_model_has_documented_licence():
    rows = (ROOT / "docs" / "licences.md").read_text("utf-8").lower().splitlines()
    for name, (commit, licence) in PINNED_CHECKPOINTS.items():
        assert any(
            all(value in row for value in (name.lower(), commit, f" {licence} ")) for row in rows
        )


ATTENTION_KEYS = ["attn_implementation", "_attn_implementation", "_attn_implementation_internal"]
# No such kernel exists, so transformers raises if it uses any of these settings.
KERNEL_SETTINGS = dict.fromkeys([*ATTENTION_KEYS, "experts_implementation"], "none-such")


def test_checkpoint_kernel_settings_are_ignored(tiny_encoder_path, tmp_path):
    directory = shutil.copytree(tiny_encoder_path, tmp_path / "encoder")
    original = Transformer.load(tiny_encoder_path)
    config = directory / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | KERNEL_SETTINGS))
    assert Transformer.load(str(directory)).fingerprint == original.fingerprint


def test_saved_transformer_kernel_settings_are_ignored(tiny_encoder_path):
    original = Transformer.load(tiny_encoder_path)
    saved = Transformer.from_dict(
        original.to_dict() | {"config": json.dumps(original.config | KERNEL_SETTINGS)}
    )
    (states,) = saved.compute_hidden_states([[9]], torch.device("cpu"))
    (expected,) = original.compute_hidden_states([[9]], torch.device("cpu"))
    assert (states == expected).all()


def test_saved_tuned_model_kernel_settings_are_ignored(tiny_encoder_path, tiny_masked_lm_path):
    nlp, textcat = make_nlp(
        model=make_model_config("TunedTransformer", tiny_encoder_path, tiny_masked_lm_path)
    )
    textcat.fit(TEXTS)
    expected = predict_scores(nlp)
    saved = textcat.model.to_dict()
    for shims in saved["shims"]:
        for index, data in enumerate(map(srsly.msgpack_loads, shims)):
            if data and "state" in data:
                shims[index] = srsly.msgpack_dumps(
                    data | {"config": data["config"] | KERNEL_SETTINGS}
                )
    assert b"none-such" in srsly.msgpack_dumps(saved)
    textcat.model.from_dict(saved)
    assert (predict_scores(nlp) == expected).all()

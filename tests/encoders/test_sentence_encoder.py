"""Sentence and word encoders, and the cache of their outputs."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import srsly
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from support import PROBES, TEXTS, make_nlp
from transformers import AutoModel, AutoTokenizer

from spacy_weak.encoders.runtime import cache
from spacy_weak.encoders.sentence_encoder import SentenceEncoder
from spacy_weak.encoders.word_encoder import WordEncoder
from spacy_weak.errors import InputError
from spacy_weak.features.ngram_counts import count_ngrams
from spacy_weak.inference.sliding_window import SlidingWindowEncoder, compute_window_spans
from spacy_weak.text.ngrams import HashedTfidfVocabulary
from spacy_weak.utils.arrays import normalize_l2

CPU = torch.device("cpu")


def compute_reference_states(directory, text):
    with torch.no_grad():
        inputs = AutoTokenizer.from_pretrained(directory)(text, return_tensors="pt")
        return AutoModel.from_pretrained(directory)(**inputs).last_hidden_state[0].numpy()


def encode_texts(directory, texts):
    return SentenceEncoder.load(str(directory), None, 128, 8).encode(texts, CPU)


def copy_with_modules(tiny_encoder_path, directory, **modules):
    shutil.copytree(tiny_encoder_path, directory)
    entries = [
        {"type": f"sentence_transformers.models.{module_type}", "path": module_type}
        for module_type in modules
    ]
    srsly.write_json(directory / "modules.json", entries)
    for module_type, config in modules.items():
        (directory / module_type).mkdir()
        srsly.write_json(directory / module_type / "config.json", config)
    return directory


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode_mean_tokens": True}, lambda states: states.mean(axis=0)),
        ({"pooling_mode_cls_token": True}, lambda states: states[0]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.max(axis=0)),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
        ({"pooling_mode": "mean", "include_prompt": False}, lambda states: states[3:].mean(axis=0)),
    ],
)
def test_checkpoint_pooling_config_is_applied(tiny_encoder_path, tmp_path, pooling, expected):
    directory = copy_with_modules(tiny_encoder_path, tmp_path / "encoder", Pooling=pooling)
    prompts = {"prompts": {"any": "topic: "}, "default_prompt_name": "any"}
    srsly.write_json(directory / "config_sentence_transformers.json", prompts)
    reference = normalize_l2(expected(compute_reference_states(directory, "topic: the goal")))
    assert encode_texts(directory, ["the goal"])[0] == pytest.approx(reference, abs=0.01)


def test_checkpoint_projection_is_applied(tiny_encoder_path, tmp_path):
    dense = {"activation_function": "torch.nn.modules.activation.Tanh"}
    directory = copy_with_modules(tiny_encoder_path, tmp_path / "encoder", Dense=dense)
    weight = torch.linspace(-0.2, 0.2, 128).reshape(32, 4).T.contiguous()
    safetensors.torch.save_file(
        {"linear.weight": weight}, directory / "Dense" / "model.safetensors"
    )
    reference = normalize_l2(
        np.tanh(weight.numpy() @ compute_reference_states(directory, "goal").mean(axis=0))
    )
    assert encode_texts(directory, ["goal"])[0] == pytest.approx(reference, abs=0.02)


@pytest.mark.parametrize("defect", ["weights", "tokenizer", "module"])
def test_invalid_checkpoint_is_refused(tiny_encoder_path, tmp_path, defect):
    directory = copy_with_modules(
        tiny_encoder_path, tmp_path / "encoder", **({"LSTM": {}} if defect == "module" else {})
    )
    if defect == "weights":
        safetensors.torch.save_file({"other": torch.ones(1)}, directory / "model.safetensors")
    if defect == "tokenizer":
        for path in [*directory.glob("tokenizer*"), *directory.glob("vocab*")]:
            path.unlink()
    with pytest.raises(InputError, match="encoder"):
        encode_texts(directory, ["goal"])


def test_offline_load_requires_cached_pooling_config(tiny_encoder_path, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="needs a network connection"):
        encode_texts("some/encoder", ["goal"])
    model, commit = tmp_path / "models--some--encoder", "a" * 40
    shutil.copytree(tiny_encoder_path, model / "snapshots" / commit)
    (model / "refs").mkdir()
    (model / "refs" / "main").write_text(commit)
    with pytest.raises(InputError, match=r"modules\.json .* network connection"):
        encode_texts("some/encoder", ["goal"])
    (model / ".no_exist" / commit).mkdir(parents=True)
    (model / ".no_exist" / commit / "modules.json").touch()
    assert np.array_equal(
        encode_texts("some/encoder", ["goal"]), encode_texts(tiny_encoder_path, ["goal"])
    )


@given(st.integers(0, 300), st.integers(1, 40), st.integers(2, 8))
def test_windows_cover_text_up_to_max_windows(length, window_size, max_windows):
    ids = list(range(length))
    windows = [
        ids[start:end] for start, end in compute_window_spans(length, window_size, max_windows)
    ]
    covered_ids = sorted({token for window in windows for token in window})
    assert 1 <= len(windows) <= max_windows
    assert max(map(len, windows)) <= window_size
    assert covered_ids[:1] + covered_ids[-1:] == ids[:1] + ids[-1:]
    assert covered_ids == ids or length > window_size * max_windows


def test_word_state_is_mean_of_subword_states(tiny_encoder_path):
    encoder = WordEncoder(tiny_encoder_path, CPU)
    assert encoder.split(["The xyz goal", ""]) == [["the", "xyz", "goal"], []]
    states = compute_reference_states(tiny_encoder_path, "the xyz goal")
    expected = np.array([states[1], states[2:5].mean(axis=0), states[5]])
    assert encoder.encode(["The xyz goal"])[0] == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("word_count", [0, 1, 62, 63, 93, 94, 200])
def test_every_word_of_a_long_text_has_a_state(tiny_encoder_path, word_count):
    (states,) = WordEncoder(tiny_encoder_path, CPU).encode(["goal " * word_count])
    assert states.shape == (word_count, 32)
    assert np.isfinite(states).all()


def test_ngram_features_match_tfidf_vectorizer():
    counts = count_ngrams([*TEXTS, ""])
    actual = HashedTfidfVocabulary.from_counts(counts, 10_000).transform(counts)
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    expected = vectorizer.fit_transform([*TEXTS, ""])
    assert (actual @ actual.T).toarray() == pytest.approx(
        (expected @ expected.T).toarray(), abs=1e-5
    )


class TestCache:
    @pytest.fixture(autouse=True)
    def _use_empty_cache(self, tmp_path, monkeypatch):
        self.database_path = tmp_path / "cache" / "encodings.sqlite"
        monkeypatch.setenv("SPACY_WEAK_CACHE", str(self.database_path.parent))

    def list_cache_misses(self, texts, namespace="namespace", byte_count=8):
        """Request `texts` through the cache, and return those that had to be computed."""
        misses = []

        def compute(chunk):
            misses.extend(chunk)
            return [bytes([len(text)]) * byte_count for text in chunk]

        records = list(cache.compute_cached(texts, namespace, compute, title="", chunk_size=100))
        assert records == [bytes([len(text)]) * byte_count for text in texts]
        return misses

    def test_only_new_texts_and_namespaces_are_computed(self):
        assert self.list_cache_misses(["a secret", "b", "b"]) == ["a secret", "b"]
        assert self.list_cache_misses(["c", "b"]) == ["c"]
        assert self.list_cache_misses(["b"], namespace="other") == ["b"]
        assert b"secret" not in self.database_path.read_bytes()

    def test_refit_with_renamed_label_encodes_no_corpus_text(self, tiny_encoder_path, monkeypatch):
        make_nlp(tiny_encoder_path)[1].fit(TEXTS)
        encoded_texts = []
        tokenize = SlidingWindowEncoder.tokenize
        monkeypatch.setattr(
            SlidingWindowEncoder,
            "tokenize",
            lambda *args: encoded_texts.extend(args[1]) or tokenize(*args),
        )
        make_nlp(tiny_encoder_path, labels=["sports", "recipe", "weather"])[1].fit(TEXTS)
        assert "recipe" in encoded_texts
        assert not set(encoded_texts) & set(TEXTS)

    def test_changed_weights_invalidate_cache(self, tiny_encoder_path, tmp_path):
        directory = shutil.copytree(tiny_encoder_path, tmp_path / "encoder")
        SentenceEncoder.load(str(directory), None, 128, 8).encode_corpus(PROBES, CPU)
        weights = safetensors.torch.load((directory / "model.safetensors").read_bytes())
        weights["embeddings.word_embeddings.weight"] *= -1
        safetensors.torch.save_file(weights, directory / "model.safetensors")
        embeddings = SentenceEncoder.load(str(directory), None, 128, 8).encode_corpus(PROBES, CPU)
        assert np.array_equal(embeddings, encode_texts(directory, PROBES))

    def test_corrupt_entries_are_recomputed(self):
        self.list_cache_misses(["a"])
        for damage in ("x'00'", "NULL", "7", "CAST(x'ff' AS TEXT)"):
            with sqlite3.connect(self.database_path) as db:
                db.execute(f"UPDATE encodings SET value = {damage}")
            assert self.list_cache_misses(["a"]) == ["a"]
        self.database_path.write_bytes(b"not a database" * 100)
        assert self.list_cache_misses(["a"]) == ["a"]
        assert self.list_cache_misses(["a"]) == []

    def test_unusable_cache_directory_only_warns(self):
        self.database_path.parent.write_text("a file")
        with pytest.warns(UserWarning, match="without the cache"):
            assert self.list_cache_misses(["a"]) == ["a"]

    def test_interrupted_computation_resumes(self):
        def compute_until_interrupt(chunk):
            if "c" in chunk:
                raise KeyboardInterrupt
            return [b"\1" * 8 for _ in chunk]

        with pytest.raises(KeyboardInterrupt):
            list(
                cache.compute_cached(
                    list("abcd"), "namespace", compute_until_interrupt, title="", chunk_size=2
                )
            )
        assert self.list_cache_misses(list("abcd")) == ["c", "d"]

    @pytest.mark.filterwarnings("error::UserWarning")
    def test_concurrent_writers_share_cache(self):
        texts = [str(number) for number in range(2000)]
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(self.list_cache_misses, [texts, texts[::-1], texts]))
        assert self.list_cache_misses(texts) == []

    def test_cache_command_clears_only_cache_files(self, cli, monkeypatch):
        self.list_cache_misses(["a"], byte_count=2**20)
        (self.database_path.parent / "mine.txt").write_text("mine")
        assert f"{self.database_path.parent} holds 1.0 MiB of at most 4,096" in cli("weak", "cache")
        assert "Cleared 1.0 MiB" in cli("weak", "cache", "--clear")
        assert [path.name for path in self.database_path.parent.iterdir()] == ["mine.txt"]
        monkeypatch.setenv("SPACY_WEAK_CACHE_GB", "lots")
        assert "'lots'" in cli("weak", "cache", fails=True)

    def test_oldest_entries_are_evicted_past_limit(self, monkeypatch):
        monkeypatch.setenv("SPACY_WEAK_CACHE_GB", "0.00093")
        self.list_cache_misses([str(number) for number in range(3000)], byte_count=1000)
        assert self.database_path.stat().st_size < 1_300_000
        assert self.list_cache_misses(["0", "2999"], byte_count=1000) == ["0"]

    def test_cache_can_be_disabled(self, monkeypatch):
        monkeypatch.setenv("SPACY_WEAK_CACHE", "off")
        assert self.list_cache_misses(["a"]) == self.list_cache_misses(["a"]) == ["a"]

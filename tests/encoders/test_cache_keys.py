"""Cache keys stay stable, so that an upgrade does not recompute users' cached results."""

import hashlib

import torch

from spacy_weak.encoders import text_generator
from spacy_weak.encoders.text_generator import GenerationRequest, SamplingConfig, TextGenerator
from spacy_weak.encoders.transformer import Transformer


def test_fingerprint_hashes_saved_fields_in_fixed_order(tiny_encoder_path):
    transformer = Transformer.load(tiny_encoder_path)
    data = transformer.to_dict()
    content = (data["config"] + data["tokenizer"]).encode() + data["weights"] + b"64"
    assert transformer.fingerprint == hashlib.sha256(content).hexdigest()


def test_generator_cache_keys_are_stable(tiny_generator_path, monkeypatch):
    calls = []

    def record_call(keys, namespace, *_, **__):
        calls.append((keys, namespace))
        return []

    monkeypatch.setattr(text_generator, "compute_cached", record_call)
    monkeypatch.setattr(text_generator, "get_precision", lambda _: torch.float32)
    generator = TextGenerator.load(tiny_generator_path)
    requests = [GenerationRequest("sports:", "the")] * 2
    generator.generate_texts(
        requests, SamplingConfig(12, 0.7, 10, 1.0, 1.1, 6), 3, torch.device("cpu")
    )
    ((keys, namespace),) = calls
    assert keys == ['[3, 1, "sports:", "the", null]', '[3, 2, "sports:", "the", null]']
    assert namespace == (
        f"written 1 {generator.fingerprint} (Decoding(max_tokens=12, temperature=0.7, top_k=10, "
        "top_p=1.0, repetition_penalty=1.1, least_tokens=6), None, 'cpu', torch.float32)"
    )

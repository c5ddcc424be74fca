"""Compatibility with platforms that lack optional torch kernels or a recent SQLite."""

import sqlite3

import numpy as np
import torch

from spacy_weak.encoders.runtime.cache import compute_cached
from spacy_weak.finetuning.training_loop import Schedule, run_optimizer


def test_tuning_needs_no_foreach_kernels(monkeypatch):
    # Apple's GPUs have no foreach kernels.
    for check in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(f"torch.nn.utils.clip_grad.{check}", lambda *_: False)
    weight = torch.ones(1, requires_grad=True)
    run_optimizer(
        [weight], lambda _: weight.sum(), np.ones(4), Schedule(0.1, 1, 2), 0, lambda *_: None
    )
    assert weight < 1


def test_cache_respects_old_sqlite_variable_limit(monkeypatch):
    connect = sqlite3.connect
    texts = list(map(str, range(1024)))
    computed_texts = []

    def connect_with_limit(*args, **settings):
        db = connect(*args, **settings)
        db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return db

    def compute(chunk):
        computed_texts.extend(chunk)
        return [text.encode() for text in chunk]

    monkeypatch.setattr(sqlite3, "connect", connect_with_limit)
    for _ in range(2):
        entries = compute_cached(texts, "older sqlite", compute, title="", chunk_size=1024)
        assert [data.decode() for data in entries] == computed_texts == texts

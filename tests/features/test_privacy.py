import random

import numpy as np
import pytest
import spacy
import srsly
from hypothesis import given, settings
from hypothesis import strategies as st
from support import LABELS, TEXTS, make_corpus, make_model_config, make_nlp, read_saved_bytes
from tiny_models import VOCAB

from spacy_weak.encoders.transformer import Transformer
from spacy_weak.features.fingerprints import (
    KEY_VARIABLE,
    FingerprintSet,
    compute_fingerprints,
    get_user_key,
)
from spacy_weak.features.ngram_counts import count_ngrams
from spacy_weak.features.privacy_filter import find_shareable_ngrams

ROWS = list(dict(make_corpus((300, 300, 300))).items())
CORPUS = [text for text, _ in ROWS]
PRIVATE_MESSAGE = "Refund to card 6011 8842 7719 0356 for Odalys Brenwick, password plover7731"
THREAD = [
    PRIVATE_MESSAGE,
    *(f"{'Re: ' * depth}{text} > {PRIVATE_MESSAGE}" for depth, text in enumerate(TEXTS[:12], 1)),
    *(f"{PRIVATE_MESSAGE} (copy {number})" for number in range(12)),
]
PHONE_NUMBER_TEXTS = ["Call 3035550177 today", "goal, says 3035550177", "3035550177 wants soup"]
SECRETS = "card 6011 8842 7719 0356 Odalys Brenwick password plover7731 3035550177"


def get_saved_hashes(model):
    first_stage, last_stage = model.layers
    return {
        *last_stage.attrs["bucket_ids"],
        *(first_stage.head.buckets.ids if first_stage.head else ()),
    }


def test_saved_hashes_exclude_private_ngrams(tiny_encoder_path, tmp_path):
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit([*CORPUS, *THREAD, *PHONE_NUMBER_TEXTS])
    nlp.to_disk(tmp_path)
    hashes = get_saved_hashes(spacy.load(tmp_path).get_pipe("weak_textcat").model)
    assert not hashes & set(count_ngrams([SECRETS]).indices)
    assert hashes >= set(count_ngrams(["goal", "soup"]).indices)


def test_wordpiece_table_excludes_subwords_of_one_thread(tiny_encoder_path):
    _, textcat = make_nlp(model=make_model_config("WordPieces", tiny_encoder_path, None))
    textcat.fit([*CORPUS, *(f"{text} > my password is quux, it is" for text in TEXTS[:11])])
    pieces = set(textcat.model.attrs["pieces"])
    assert VOCAB["goal"] in pieces
    assert VOCAB["##x"] not in pieces


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 40))
def test_quoted_code_is_not_shareable_in_any_order(tiny_encoder_path, seed, reply_count):
    rng = random.Random(seed)
    code = f"{rng.choice('abc')}{rng.randrange(10**6)}"
    message = f"{rng.choice(TEXTS)} {code} {rng.choice(TEXTS)}"
    texts = [
        *TEXTS,
        message,
        *(f"{rng.choice(TEXTS)} wrote: {message}" for _ in range(reply_count)),
    ]
    rng.shuffle(texts)
    assert count_ngrams([code]).indices[0] not in find_shareable_ngrams(
        texts, Transformer.load(tiny_encoder_path)
    )


def test_rare_public_word_weights_are_independent_of_corpus(tiny_encoder_path):
    other_texts = [text for text in CORPUS if "thunder" not in text]
    weights = []
    for label in ("goal match coach", "soup oven garlic"):
        _, textcat = make_nlp(model=make_model_config("WordPieces", tiny_encoder_path, None))
        textcat.fit([*other_texts, *(f"thunder {label} {n}" for n in "abc")])
        _, pieces, _, rows, _ = textcat.model.parts
        weights.append(rows[np.searchsorted(pieces, VOCAB["thunder"])])
    assert np.corrcoef(weights)[0, 1] > 0.99


def test_private_metadata_values_are_not_saved(tiny_encoder_path):
    texts = [*CORPUS, *THREAD, *PHONE_NUMBER_TEXTS]
    senders = [label for _, label in ROWS] + ["odalys@example.com"] * len(THREAD) + ["x"] * 3
    _, textcat = make_nlp(tiny_encoder_path)
    textcat.fit(texts, meta={"sender": senders})
    (entry,) = textcat.text_scorer.metadata_table.entries
    assert set(entry.values) == set(compute_fingerprints(LABELS))


def test_fingerprints_match_nothing_without_key(cli, tiny_encoder_path, tmp_path, monkeypatch):
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit(TEXTS, examples=[(PRIVATE_MESSAGE, "sports")])
    nlp.to_disk(tmp_path / "model")
    saved = textcat.cfg["fit"]["seen"]["examples"]
    assert FingerprintSet.from_dict(saved).contains([PRIVATE_MESSAGE]).all()
    assert get_user_key().encode() not in read_saved_bytes(tmp_path / "model")

    monkeypatch.setenv(KEY_VARIABLE, "another")
    for key_id in (None, FingerprintSet.from_texts([], exact=True).key_id):
        assert (
            not FingerprintSet.from_dict(saved | {"key_id": key_id})
            .contains([PRIVATE_MESSAGE])
            .any()
        )
    srsly.write_jsonl(tmp_path / "rows.jsonl", [{"text": PRIVATE_MESSAGE, "label": "sports"}])
    assert KEY_VARIABLE in cli("weak", "evaluate", tmp_path / "model", tmp_path / "rows.jsonl")


@pytest.fixture
def key_path(tmp_path, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path / "spacy-weak" / "key"


def test_key_file_is_created_with_owner_only_permissions(key_path):
    assert get_user_key() == key_path.read_text()
    assert not key_path.stat().st_mode & 0o077


def test_existing_key_file_is_reused(key_path):
    key_path.parent.mkdir()
    key_path.write_text("from an earlier process")
    assert get_user_key() == "from an earlier process"


def test_key_is_stable_if_state_directory_is_unwritable(key_path, tmp_path):
    (tmp_path / "spacy-weak").write_text("a file in place of the directory")
    assert get_user_key() == get_user_key() != ""


@pytest.mark.parametrize("strategy", ["memory zone", "without the vocabulary"])
def test_predicted_words_can_be_excluded_from_saved_vocabulary(
    tiny_encoder_path, tmp_path, strategy
):
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit(TEXTS)
    if strategy == "memory zone":
        with nlp.memory_zone():
            nlp("Odalys Brenwick")
        nlp.to_disk(tmp_path)
    else:
        nlp("Odalys Brenwick")
        nlp.to_disk(tmp_path, exclude=["vocab"])
    assert b"Brenwick" not in read_saved_bytes(tmp_path)
    assert spacy.load(tmp_path)("goal").cats == nlp("goal").cats

"""The default model's cascade, and the fast model."""

import csv
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from spacy.training import Example
from support import (
    LABELS,
    MIXED,
    PROBES,
    TEXTS,
    make_corpus,
    make_nlp,
    predict_scores,
    predict_top_labels,
    read_saved_bytes,
)

from spacy_weak.algorithms.pseudo_labels import PseudoLabels
from spacy_weak.errors import InputError
from spacy_weak.features.corpus_features import CorpusFeatures
from spacy_weak.features.ngram_counts import count_ngrams
from spacy_weak.inference.sliding_window import SlidingWindowEncoder
from spacy_weak.models import cascade
from spacy_weak.models.trainers.ngram_head import find_min_margin, fit_ngram_head
from spacy_weak.text.doc_utils import make_doc

ROWS = make_corpus((300, 300, 300), seed=1)
CORPUS = [text for text, _ in ROWS]
UNSEEN_TEXTS, UNSEEN_LABELS = map(list, zip(*make_corpus((20, 20, 20), seed=2), strict=True))
EARLY_EXIT_TEXTS = ["goal", "soup", "rain", *MIXED]
FAST_MODEL = {"@architectures": "spacy-weak.WordPieces.v1"}
ENCODER_MODEL = {"@architectures": "spacy-weak.EncoderNgrams.v1"}


def label_with_gold(task):
    """Return error-free pseudo-labels, so that any prediction error is the model's."""
    gold_labels = dict(ROWS)
    rows = [[gold_labels.get(text) == name for name in task.labels.names] for text in task.texts]
    targets = np.array(rows, np.float32)
    return PseudoLabels(task.texts, targets, targets.sum(axis=1))


def fit_on_gold(encoder, corpus=CORPUS, **config):
    nlp, textcat = make_nlp(encoder, **config)
    textcat.method = label_with_gold
    textcat.fit(corpus)
    return nlp, textcat


@pytest.fixture(scope="module")
def cascade_nlp(tiny_encoder_path):
    return fit_on_gold(tiny_encoder_path)[0]


@pytest.fixture(scope="module")
def fast_nlp(tiny_encoder_path):
    return fit_on_gold(tiny_encoder_path, model=FAST_MODEL)[0]


@pytest.fixture
def encoded_texts(monkeypatch):
    """The texts that reach the encoder."""
    texts = []
    tokenize = SlidingWindowEncoder.tokenize

    def record_and_tokenize(encoder, batch):
        texts.extend(batch)
        return tokenize(encoder, batch)

    monkeypatch.setattr(SlidingWindowEncoder, "tokenize", record_and_tokenize)
    return texts


def test_only_low_margin_texts_reach_encoder(cascade_nlp, tiny_encoder_path, encoded_texts):
    ambiguous_texts = ["goal", "Nichts davon ist bekannt", "the goal and the soup with a rain"]
    assert (
        predict_top_labels(cascade_nlp, UNSEEN_TEXTS + ambiguous_texts)[: len(UNSEEN_LABELS)]
        == UNSEEN_LABELS
    )
    assert set(ambiguous_texts) <= set(encoded_texts)
    assert len(encoded_texts) < 15
    assert np.allclose(
        predict_scores(cascade_nlp, ambiguous_texts),
        predict_scores(fit_on_gold(tiny_encoder_path, model=ENCODER_MODEL)[0], ambiguous_texts),
        atol=1e-5,
    )


@pytest.fixture(scope="module")
def early_exit_nlp(early_exit_encoder_path):
    return fit_on_gold(early_exit_encoder_path, model={"tolerance": 0.01})[0]


def test_single_words_exit_at_first_layer(early_exit_nlp):
    model = early_exit_nlp.get_pipe("weak_textcat").model
    encoder = model.full.encoder.make_window_encoder(model.device)
    _, depths = model.stages.predict(EARLY_EXIT_TEXTS, encoder)
    assert (depths[:3] == 0).all()
    assert predict_top_labels(early_exit_nlp, EARLY_EXIT_TEXTS[:3]) == LABELS


def test_cached_vectors_give_same_logits_with_early_exits(early_exit_nlp):
    model = early_exit_nlp.get_pipe("weak_textcat").model
    _, logits = model.embed_and_predict(EARLY_EXIT_TEXTS, "en")
    assert np.allclose(logits, model.predict_logits(EARLY_EXIT_TEXTS), atol=1e-3)


def test_explanation_uses_score_of_early_exit(early_exit_nlp):
    label = early_exit_nlp.get_pipe("weak_textcat").explain("goal").labels[0]
    assert label.score == pytest.approx(early_exit_nlp("goal").cats["sports"], 1e-3)


def test_serialization_keeps_early_exits(early_exit_nlp, early_exit_encoder_path):
    copy = make_nlp(early_exit_encoder_path)[0].from_bytes(early_exit_nlp.to_bytes())
    expected = predict_scores(early_exit_nlp, EARLY_EXIT_TEXTS)
    assert np.array_equal(predict_scores(copy, EARLY_EXIT_TEXTS), expected)


def test_update_deletes_early_exits(early_exit_nlp):
    nlp = pickle.loads(pickle.dumps(early_exit_nlp))
    before = nlp("goal").cats["cooking"]
    example = Example.from_dict(nlp.make_doc("goal"), {"cats": {"cooking": 1.0}})
    nlp.update([example], sgd=nlp.create_optimizer())
    assert not nlp.get_pipe("weak_textcat").model.stages.exits
    assert nlp("goal").cats["cooking"] != before


def test_scores_independent_of_batch_size(cascade_nlp):
    texts = UNSEEN_TEXTS[:5] + MIXED + [" "]
    assert np.allclose(
        predict_scores(cascade_nlp, texts),
        predict_scores(cascade_nlp, texts, batch_size=1),
        atol=1e-3,
    )


@pytest.mark.parametrize("corpus, settings", [(CORPUS[:200], {}), (CORPUS, {"tolerance": 0.0})])
def test_small_corpus_or_zero_tolerance_disables_ngram_head(
    tiny_encoder_path, encoded_texts, corpus, settings
):
    nlp, _ = fit_on_gold(tiny_encoder_path, corpus, model=settings)
    encoded_texts.clear()
    predict_scores(nlp, UNSEEN_TEXTS)
    assert encoded_texts == UNSEEN_TEXTS


@given(st.integers(0, 1000), st.floats(0.001, 0.1), st.floats(0.1, 3))
def test_expected_loss_within_tolerance(seed, tolerance, noise):
    rng = np.random.default_rng(seed)
    logits = 3 * rng.normal(size=(500, 4))
    targets, held_out = softmax(logits, axis=1), logits + noise * rng.normal(size=logits.shape)
    sorted_logits = np.sort(held_out)
    is_accepted = sorted_logits[:, -1] - sorted_logits[:, -2] >= find_min_margin(
        held_out, targets, True, tolerance
    )
    losses = targets.max(axis=1) - targets[np.arange(500), held_out.argmax(axis=1)]
    assert losses[is_accepted].sum() <= tolerance * 500
    assert (
        find_min_margin(held_out, targets, True, math.inf)
        == (sorted_logits[:, -1] - sorted_logits[:, -2]).min()
    )


def test_multi_label_cascade_uses_ngram_head(tiny_encoder_path, encoded_texts):
    nlp, _ = fit_on_gold(tiny_encoder_path, exclusive=False)
    encoded_texts.clear()
    predicted_labels = [
        [name for name in LABELS if doc.cats[name] > 0.5] for doc in nlp.pipe(UNSEEN_TEXTS)
    ]
    assert predicted_labels == [[name] for name in UNSEEN_LABELS]
    assert len(encoded_texts) < 15


@pytest.mark.parametrize("name", ["cascade_nlp", "fast_nlp"])
def test_serialization_preserves_scores(request, tmp_path, name):
    nlp, texts = request.getfixturevalue(name), UNSEEN_TEXTS[:3] + MIXED
    nlp.to_disk(tmp_path)
    for copy in (spacy.load(tmp_path), pickle.loads(pickle.dumps(nlp))):
        assert np.array_equal(predict_scores(copy, texts), predict_scores(nlp, texts))


def test_cascade_loads_encoder_ngrams_bytes(cascade_nlp, tiny_encoder_path):
    single_stage_nlp, textcat = fit_on_gold(tiny_encoder_path, model=ENCODER_MODEL)
    copy = pickle.loads(pickle.dumps(cascade_nlp))
    copy.get_pipe("weak_textcat").from_bytes(textcat.to_bytes())
    assert np.array_equal(
        predict_scores(copy, UNSEEN_TEXTS), predict_scores(single_stage_nlp, UNSEEN_TEXTS)
    )


def test_failed_distillation_preserves_scores(cascade_nlp, monkeypatch):
    nlp = pickle.loads(pickle.dumps(cascade_nlp))
    monkeypatch.setattr(cascade, "fit_ngram_head", lambda *args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        nlp.get_pipe("weak_textcat").fit(CORPUS[:50])
    assert np.array_equal(predict_scores(nlp), predict_scores(cascade_nlp))


@pytest.mark.parametrize("name", ["cascade_nlp", "fast_nlp"])
@pytest.mark.parametrize("text", [UNSEEN_TEXTS[0], "goal soup"])
def test_update_trains_stage_that_classified_text(request, name, text):
    nlp = pickle.loads(pickle.dumps(request.getfixturevalue(name)))
    label, before = min(nlp(text).cats.items(), key=lambda item: item[1])
    example = Example.from_dict(nlp.make_doc(text), {"cats": {label: 1.0}})
    nlp.update([example], sgd=nlp.create_optimizer())
    assert nlp(text).cats[label] > before


def test_fast_model_drops_encoder(fast_nlp, cascade_nlp, tmp_path, encoded_texts):
    assert predict_top_labels(fast_nlp, UNSEEN_TEXTS + PROBES) == UNSEEN_LABELS + LABELS
    assert not encoded_texts
    fast_nlp.to_disk(tmp_path / "fast")
    cascade_nlp.to_disk(tmp_path / "both")
    assert b"word_embeddings" in read_saved_bytes(tmp_path / "both")
    assert b"word_embeddings" not in read_saved_bytes(tmp_path / "fast")


def test_fast_model_can_be_refitted(fast_nlp):
    copy = pickle.loads(pickle.dumps(fast_nlp))
    assert copy.get_pipe("weak_textcat").fit(CORPUS[:60]).texts_used == 60


def test_failed_fast_fit_preserves_scores(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path, model=FAST_MODEL)
    zero_shot_scores = predict_scores(nlp)
    with pytest.raises(InputError, match="common words"):
        textcat.fit(["x81", "y72", "z63", "w54"])
    assert np.array_equal(predict_scores(nlp), zero_shot_scores)


def test_fast_model_refuses_too_many_labels(tiny_encoder_path):
    with pytest.raises(InputError, match="at most 1,000 labels"):
        make_nlp(tiny_encoder_path, model=FAST_MODEL, labels=[f"n{n}" for n in range(1001)])[1].fit(
            TEXTS
        )


def test_ngram_head_learns_words_of_unsampled_texts(tiny_encoder_path):
    new_words = {"sports": "wicket", "cooking": "paprika", "weather": "drizzle"}
    _, textcat = make_nlp(tiny_encoder_path, model=ENCODER_MODEL)
    labels = textcat.label_set.to_model_order()
    features = CorpusFeatures(
        CORPUS[:150], labels, textcat.model.get_encoders(labels, "en"), textcat.model.device
    )
    unsampled_texts = [f"{text} {new_words[label]}" for text, label in ROWS[150:]]
    logits = textcat.model.fit(label_with_gold(features), features, 0)
    head, _ = fit_ngram_head(
        replace(features, unsampled_texts=unsampled_texts), logits, math.inf, 0
    )
    columns = head.predict(count_ngrams(list(new_words.values())))[1].argmax(axis=1)
    assert [features.labels.names[column] for column in columns] == list(new_words)


def test_fast_model_scores_vocabulary_words_absent_from_corpus(tiny_encoder_path):
    corpus = [text for text in CORPUS if not {"referee", "flour", "thunder"} & set(text.split())]
    nlp, _ = fit_on_gold(tiny_encoder_path, corpus, model=FAST_MODEL)
    assert predict_top_labels(nlp, ["referee", "flour", "thunder"]) == LABELS


def test_fast_model_discounts_boilerplate_without_removing_it(tiny_encoder_path):
    footer = "\nThe league and the referee and the keeper with a tournament in the stadium season."
    nlp, textcat = make_nlp(tiny_encoder_path, model=FAST_MODEL)
    report = textcat.fit([text + footer * (n % 2) for n, text in enumerate(CORPUS[:300])])
    assert report.ignored
    assert not textcat.text_scorer.cleaner.boilerplate.phrases
    assert predict_top_labels(nlp, [text + footer for text in UNSEEN_TEXTS]) == UNSEEN_LABELS


@pytest.mark.slow
def test_cli_commands_support_fast_model(cli, tiny_encoder_path, tmp_path):
    corpus, model, output = tmp_path / "texts.txt", tmp_path / "model", tmp_path / "out.csv"
    corpus.write_text("\n".join(CORPUS[:200]))
    encoder = ("--components.weak_textcat.model.encoder", tiny_encoder_path)
    cli("weak", "train", corpus, model, "--labels", ",".join(LABELS), "--config", "fast", *encoder)
    cli("weak", "predict", model, corpus, output)
    rows = list(csv.DictReader(output.open(encoding="utf-8-sig")))
    assert [row["predicted_label"] for row in rows] == predict_top_labels(
        spacy.load(model), CORPUS[:200]
    )
    assert "Wrote 9 texts" in cli("weak", "review", model, corpus, tmp_path / "s.csv", "--rows", 9)
    assert "striker" in cli("weak", "explain", model, PROBES[0])


@given(st.lists(st.text(st.characters(), max_size=30) | st.sampled_from(UNSEEN_TEXTS), max_size=4))
def test_predict_strings_equals_predict_on_docs(cascade_nlp, texts):
    textcat = cascade_nlp.get_pipe("weak_textcat")
    docs = [make_doc(cascade_nlp.tokenizer, text) for text in texts]
    assert np.array_equal(textcat.predict_strings(texts), textcat.predict(docs))


@pytest.mark.parametrize("texts", ["goal", ["goal", None], ["goal", math.nan]])
def test_predict_strings_refuses_non_strings(fast_nlp, texts):
    with pytest.raises(InputError, match="list of strings"):
        fast_nlp.get_pipe("weak_textcat").predict_strings(texts)

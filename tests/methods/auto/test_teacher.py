import numpy as np
import pytest
import tiny_models
import torch
from support import (
    LABELS,
    MARKER_PROBES,
    MARKER_TEXTS,
    PROBES,
    make_corpus,
    make_nlp,
    predict_top_labels,
)
from transformers import DebertaV2Config, DebertaV2ForSequenceClassification

from spacy_weak import InputError
from spacy_weak.algorithms.agreement import compute_correlations
from spacy_weak.algorithms.sample_selection import select_representatives
from spacy_weak.encoders import zero_shot_classifier
from spacy_weak.encoders.label_templates import format_hypothesis
from spacy_weak.encoders.nli import NliModel
from spacy_weak.encoders.quantized_nli import QuantizedNliModel
from spacy_weak.encoders.zero_shot_classifier import TEACHER_VARIABLE, ZeroShotClassifier
from spacy_weak.labels import Label
from spacy_weak.methods.auto import teacher

ROWS = list(dict(make_corpus((70, 70, 70))).items())
TEXTS = [text for text, _ in ROWS]
CPU = torch.device("cpu")


def make_auto_config(**settings):
    return {"@misc": "spacy-weak.Auto.v1", **settings}


@pytest.fixture
def queried_pairs(monkeypatch):
    """Replace the classifier with one that knows each text's topic, and record its queries."""
    pairs, topics = [], dict(ROWS)

    def compute_log_odds(self, batch):
        pairs.extend(batch)
        return np.array(
            [6 if topics[text] in hypothesis else -6 for text, hypothesis in batch], np.float32
        )

    monkeypatch.setattr(ZeroShotClassifier, "compute_log_odds", compute_log_odds)
    monkeypatch.delenv(TEACHER_VARIABLE)
    return pairs


def test_teacher_uses_descriptions_that_encoder_cannot_read(tiny_encoder_path, queried_pairs):
    # To the encoder, each description is all unknown letters.
    codes = dict(zip(LABELS, "abc", strict=True))
    labels = [{"name": code, "description": f"qq{topic}qq"} for topic, code in codes.items()]
    nlp, textcat = make_nlp(tiny_encoder_path, labels=labels)
    textcat.fit(TEXTS)
    assert predict_top_labels(nlp, PROBES) == list("abc")


@pytest.fixture
def ten_label_textcat(tiny_encoder_path):
    labels = [*LABELS, "umbrella", "gravel", "whisper", "ladder", "purple", "fraction", "elbow"]
    return make_nlp(tiny_encoder_path, labels=labels, method=make_auto_config(teacher_pairs=100))[1]


def test_teacher_pair_count_within_budget(ten_label_textcat, queried_pairs):
    ten_label_textcat.fit(TEXTS)
    assert len(queried_pairs) == 100
    assert len(dict(queried_pairs)) == 25
    gold_pairs = {(text, f"This text is about {label}.") for text, label in ROWS}
    assert len(gold_pairs.intersection(queried_pairs)) >= 23


def test_teacher_candidates_independent_of_examples(ten_label_textcat, queried_pairs):
    ten_label_textcat.fit(TEXTS)
    expected = list(queried_pairs)
    queried_pairs.clear()
    ten_label_textcat.fit(TEXTS, examples=ROWS[::5])
    assert queried_pairs == expected


@pytest.mark.parametrize("switch", ["teacher_texts", "teacher_pairs", "variable", "language"])
def test_disabled_teacher_is_not_queried(tiny_encoder_path, queried_pairs, monkeypatch, switch):
    textcat = make_nlp(
        tiny_encoder_path, method=make_auto_config(**{switch: 0} if "teacher" in switch else {})
    )[1]
    if switch == "variable":
        monkeypatch.setenv(TEACHER_VARIABLE, "Off")
    textcat.lang = "fi" if switch == "language" else "en"
    assert textcat.fit(TEXTS).pseudo_labels.diagnosis.teacher_agreement is None
    assert not queried_pairs


def test_load_failure_is_fatal_only_for_named_teacher(tiny_encoder_path, monkeypatch, capsys):
    def fail_to_load(name, setting):
        assert f"Downloading {name}" in capsys.readouterr().err
        raise InputError(f"No network. Check the `{setting}` setting.")

    monkeypatch.delenv(TEACHER_VARIABLE)
    monkeypatch.setattr(teacher, "ENGLISH_CLASSIFIER", "some/teacher")
    monkeypatch.setattr(zero_shot_classifier.NliModel, "load", fail_to_load)
    nlp, textcat = make_nlp(tiny_encoder_path)
    with pytest.warns(UserWarning, match="without the teacher"):
        textcat.fit(MARKER_TEXTS)
    assert predict_top_labels(nlp, MARKER_PROBES) == LABELS
    with pytest.raises(InputError, match="`teacher_classifier`"):
        make_nlp(tiny_encoder_path, method=make_auto_config(teacher_classifier="some/teacher"))[
            1
        ].fit(TEXTS)


def test_saved_pipeline_excludes_teacher_weights(
    tiny_encoder_path, tiny_masked_lm_path, tiny_nli_path
):
    teachers = make_auto_config(
        teacher_encoder=tiny_masked_lm_path, teacher_classifier=tiny_nli_path, teacher_pairs=30
    )
    nlp, textcat = make_nlp(tiny_encoder_path, method=teachers)
    assert textcat.fit(TEXTS).pseudo_labels.diagnosis.teacher_agreement is not None
    assert b"cls.predictions" not in nlp.to_bytes()
    assert b"classifier.weight" not in nlp.to_bytes()


def test_teacher_encoder_without_masked_lm_head_is_refused(tiny_encoder_path):
    with pytest.raises(InputError, match="`teacher_encoder`"):
        make_nlp(tiny_encoder_path, method=make_auto_config(teacher_encoder=tiny_encoder_path))[
            1
        ].fit(TEXTS)


def save_tiny_deberta(directory, **settings):
    torch.manual_seed(0)
    config = DebertaV2Config(
        **tiny_models._SIZES | {"max_position_embeddings": 128} | settings,
        num_hidden_layers=1,
        pooler_hidden_size=tiny_models.WIDTH,
        relative_attention=True,
        position_buckets=64,
        pos_att_type=["p2c", "c2p"],
        initializer_range=0.5,
        id2label={0: "entailment", 1: "not_entailment"},
    )
    return tiny_models.save_checkpoint(DebertaV2ForSequenceClassification(config), directory)


def test_trimming_relative_positions_keeps_logits(tmp_path):
    checkpoint_path = save_tiny_deberta(tmp_path)
    pairs = [(" ".join(TEXTS[n : 2 * n]), "it is about sports") for n in (1, 2, 9)]
    short, whole = (
        ZeroShotClassifier(checkpoint_path, "", 32, CPU),
        NliModel.load(checkpoint_path).compute_logits(pairs, 32, CPU),
    )
    assert short._model.config["max_relative_positions"] == 32
    assert short.compute_log_odds(pairs) == pytest.approx(whole[:, 0] - whole[:, 1], abs=0.02)


@pytest.mark.slow
@pytest.mark.network
def test_default_teacher_distinguishes_praise_from_complaint():
    texts = ["Lovely staff and a spotless room.", "The shower was broken and nobody cared."]
    pairs = [(t, f"This text is about {name}.") for t in texts for name in ("praise", "complaint")]
    odds = ZeroShotClassifier(teacher.ENGLISH_CLASSIFIER, "", 80, CPU).compute_log_odds(pairs)
    assert odds[0] > odds[1]
    assert odds[3] > odds[2]


def test_correlations_ignore_label_bias():
    scores, noise = np.random.default_rng(0).normal(size=(2, 2000, 16))
    biased = 3 * scores + np.arange(16)
    assert compute_correlations([scores, biased, noise])[0] == pytest.approx([1, 1, 0], abs=0.03)


def test_teacher_rejections_set_share_of_other(tiny_encoder_path, queried_pairs):
    texts = [text for text, label in ROWS if label == "weather"]
    texts += [text for text, label in ROWS if label != "weather"][:50]
    nlp, textcat = make_nlp(tiny_encoder_path, labels=LABELS[:2], other="rest")
    assert textcat.fit(texts).shares["rest"] == pytest.approx(7 / 12, abs=0.05)
    assert predict_top_labels(nlp, PROBES) == [*LABELS[:2], "rest"]


def test_teacher_that_rejects_every_text_does_not_fill_other(tiny_encoder_path, monkeypatch):
    monkeypatch.setattr(
        ZeroShotClassifier, "compute_log_odds", lambda _, pairs: np.full(len(pairs), -3.0)
    )
    monkeypatch.delenv(TEACHER_VARIABLE)
    assert make_nlp(tiny_encoder_path, other="rest")[1].fit(TEXTS).shares["rest"] < 0.05


def test_teacher_sample_is_independent_of_seed(ten_label_textcat, queried_pairs):
    ten_label_textcat.fit(TEXTS, seed=1)
    expected = list(queried_pairs)
    queried_pairs.clear()
    ten_label_textcat.fit(TEXTS, seed=2)
    assert queried_pairs == expected


def test_representatives_cover_rare_cluster_and_are_weighted_by_size():
    rng = np.random.default_rng(0)
    clusters = np.repeat([0, 1, 2], [500, 490, 10])
    embeddings = np.eye(8)[clusters] + rng.normal(0, 0.01, (1000, 8))
    indices, sizes = select_representatives(embeddings, 12)
    assert np.bincount(clusters[indices], sizes).tolist() == [500, 490, 10]


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("The customer wants money back.", "The customer wants money back."),
        ("money back", "This text is about refund (money back)."),
    ],
)
def test_description_is_the_hypothesis_if_it_is_a_sentence(description, expected):
    assert format_hypothesis(Label("refund", description=description), "en") == expected


@pytest.mark.parametrize(("labels", "is_queried"), [(LABELS, True), (LABELS[:1], False)])
def test_multilingual_teacher_only_ranks_several_labels(
    tiny_encoder_path, monkeypatch, labels, is_queried
):
    queries = set()

    def compute_log_odds(self, pairs):
        queries.add((self.name, pairs[0][1].split()[0]))
        return np.zeros(len(pairs), np.float32)

    monkeypatch.setattr(ZeroShotClassifier, "compute_log_odds", compute_log_odds)
    monkeypatch.delenv(TEACHER_VARIABLE)
    textcat = make_nlp(tiny_encoder_path, labels=labels, other="rest")[1]
    textcat.lang = "de"
    textcat.fit(TEXTS)
    assert queries == ({(teacher.MULTILINGUAL_CLASSIFIER, "Der")} if is_queried else set())


@pytest.mark.parametrize(
    ("max_error", "tolerance"), [(0, 0.001), (np.inf, 0.15)], ids=["f32", "i8"]
)
def test_onnx_deberta_matches_transformers(tmp_path, monkeypatch, max_error, tolerance):
    pytest.importorskip("onnxruntime")
    from spacy_weak.encoders.runtime.deberta_converter import DebertaConverter

    monkeypatch.setattr(DebertaConverter, "_max_relative_error", max_error)
    checkpoint_path = save_tiny_deberta(
        tmp_path,
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        position_biased_input=False,
        type_vocab_size=0,
    )
    pairs = [(" ".join(TEXTS[n : 2 * n]), "it is about sports") for n in (1, 2, 3, 9)]
    model = ZeroShotClassifier(checkpoint_path, "", 32, CPU)._model
    assert isinstance(model, QuantizedNliModel)
    expected = NliModel.load(checkpoint_path).compute_logits(pairs, 32, CPU)
    error = np.abs(model.compute_logits(pairs, 32, CPU) - expected).mean()
    assert error <= tolerance * np.abs(expected).mean()

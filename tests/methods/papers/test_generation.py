"""The methods that generate training texts, and the text generator that they use."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import tiny_models
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import LABELS, PROBES, TEXTS, TOPICS, make_corpus, predict_top_labels
from teaching import compute_pseudo_label_accuracy, get_pseudo_labels, make_nlp_with_method

from spacy_weak.encoders.text_generator import (
    GenerationRequest,
    SamplingConfig,
    TextGenerator,
    _trim_generated_text,
)
from spacy_weak.errors import InputError
from spacy_weak.finetuning.target_updates import TemporalEnsemble, smooth_labels
from spacy_weak.finetuning.training_loop import Schedule
from spacy_weak.labels import LabelSet
from spacy_weak.methods.papers.fewgen.method import FewGen
from spacy_weak.methods.papers.fewgen.prefix_tuning import PrefixTrainer
from spacy_weak.methods.papers.supergen import SuperGen
from spacy_weak.methods.papers.zerogen import ZeroGen

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
DECODING = SamplingConfig(
    max_tokens=12, temperature=0.7, top_k=10, top_p=1.0, repetition_penalty=1.0
)
EXAMPLES = make_corpus((4, 4, 4), seed=3)


@pytest.fixture
def generator_settings(tiny_generator_path):
    return {
        "generator": tiny_generator_path,
        "prompts": "{label}:",
        "texts": 90,
        "text_tokens": 12,
        "top_k": 8,
    }


@pytest.fixture
def tuning_settings(generator_settings, tiny_masked_lm_path):
    prompt_settings = {"encoder": tiny_masked_lm_path, "patterns": "{text} It was {mask}."}
    return generator_settings | prompt_settings


def compute_on_topic_fraction(rows):
    """Return the fraction of topic words in `(text, label)` rows that belong to the row's label."""
    topics = {word: label for label, words in TOPICS.items() for word in words.split()}
    return np.mean(
        [topics[word] == label for text, label in rows for word in text.split() if word in topics]
    )


def test_zerogen_trains_student_without_corpus(tiny_encoder_path, generator_settings):
    # Each label's prompt generates a topic that contradicts the label's name.
    expected = [*LABELS[1:], LABELS[0]]
    prompts = [[label, f"{topic}:"] for label, topic in zip(expected, LABELS, strict=True)]
    method = ZeroGen(**generator_settings | {"prompts": prompts})
    nlp, textcat = make_nlp_with_method(tiny_encoder_path, method)
    assert predict_top_labels(nlp, PROBES) == LABELS
    textcat.fit([])
    assert predict_top_labels(nlp, PROBES) == expected


def test_generated_texts_are_exported_as_model_written(
    tiny_encoder_path, generator_settings, tmp_path
):
    _, textcat = make_nlp_with_method(tiny_encoder_path, ZeroGen(**generator_settings))
    report = textcat.fit([], examples=[("=goal", "sports")])
    labels = get_pseudo_labels(report)
    assert len(labels) > 60
    assert compute_on_topic_fraction(labels.items()) > 0.9
    report.export_pseudo_labels(tmp_path / "written.csv")
    with (tmp_path / "written.csv").open(encoding="utf-8-sig") as file:
        *generated_rows, example = csv.DictReader(file)
    assert {row["text"]: row["pseudo_label"] for row in generated_rows}.items() < labels.items()
    assert {row["model_written"].lower() for row in generated_rows} == {"true"}
    assert (example["text"], example["model_written"].lower()) == ("'=goal", "false")


def test_zerogen_uses_same_subjects_for_all_labels(
    tiny_encoder_path, generator_settings, monkeypatch
):
    prompts_by_call = []
    original_write = TextGenerator.generate_texts

    def record_prompts(self, requests, *args, **kwargs):
        prompts_by_call.append([request.prompt for request in requests])
        return original_write(self, requests, *args, **kwargs)

    monkeypatch.setattr(TextGenerator, "generate_texts", record_prompts)
    settings = {
        "prompts": "{label}: {subject}|",
        "subject_prompt": "weather: the",
        "text_tokens": 30,
    }
    make_nlp_with_method(tiny_encoder_path, ZeroGen(**generator_settings | settings))[1].fit([])
    subjects = [
        {prompt.split(": ")[1] for prompt in prompts_by_call[1] if name in prompt}
        for name in LABELS
    ]
    assert len(subjects[0]) > 1
    assert subjects[0] == subjects[1] == subjects[2]


def test_label_prompts_include_keywords_descriptions_and_overrides():
    labels = LabelSet.parse([{"name": "a_b", "keywords": ["c"], "description": "Of {x}."}, "d"])
    method = ZeroGen(prompts=["On {label}:", ["D", "Mine: "]])
    prompts = method.build_label_prompts(labels, is_completion_model=True)
    assert prompts == [["Of {x}. On a b:", "Of {x}. On c:"], ["Mine:"]]


def test_supergen_labels_imbalanced_corpus(tiny_encoder_path, tuning_settings):
    rows = make_corpus((60, 20, 10))
    _, textcat = make_nlp_with_method(
        tiny_encoder_path, SuperGen(**tuning_settings, openers=["the"])
    )
    report = textcat.fit([text for text, _ in rows])
    assert compute_pseudo_label_accuracy(report, rows) > 0.95


def test_supergen_trains_on_half_of_generated_texts(tiny_encoder_path, tuning_settings):
    method = SuperGen(**tuning_settings, openers=["the"])
    half = make_nlp_with_method(tiny_encoder_path, method)[1].fit([]).pseudo_labels
    whole = (
        make_nlp_with_method(tiny_encoder_path, replace(method, keep=1.0))[1].fit([]).pseudo_labels
    )
    assert half.model_written < whole.model_written
    assert len(half.texts) == pytest.approx(len(whole.texts) / 2, abs=2)
    assert all(text.startswith("the ") for text in half.texts)
    assert half.targets.max() == pytest.approx(0.9)
    assert len(half.pool_sizes) >= 10


@pytest.mark.parametrize("token_weights", [True, False])
def test_fewgen_prefixes_learn_topics_from_examples(
    tiny_encoder_path, tuning_settings, token_weights
):
    # All labels have the same prompt, so untuned prefixes generate one topic for all three.
    prompts = [[name, "sports:"] for name in LABELS]
    settings = tuning_settings | {"prompts": prompts, "temperature": 0.3}

    def compute_fraction_after(epochs):
        method = FewGen(**settings, epochs=epochs, token_weights=token_weights, ensemble_weight=0)
        report = make_nlp_with_method(tiny_encoder_path, method)[1].fit([], examples=EXAMPLES)
        labels = get_pseudo_labels(report)
        generated_texts = report.pseudo_labels.model_written
        return compute_on_topic_fraction((text, labels[text]) for text in generated_texts)

    assert compute_fraction_after(epochs=0.01) < 0.55
    assert compute_fraction_after(epochs=20) > 0.7


def test_learned_token_weights_change_prefixes_reproducibly(tiny_generator_path):
    generator = TextGenerator.load(tiny_generator_path)
    text_ids = [encoding.ids for encoding in generator.tokenize([text for text, _ in EXAMPLES])]
    labels = np.array([LABELS.index(label) for _, label in EXAMPLES])
    initial_ids = [generator.tokenize_prompt(f"{name}:", "", 0) for name in LABELS]
    trainer = PrefixTrainer(generator, initial_ids, text_ids, labels, CPU)
    uniform, learned, repeated = (
        trainer.fit_prefixes(Schedule(0.02, 3, 4), 0, learn_token_weights=learn).states
        for learn in (False, True, True)
    )
    assert torch.equal(learned, repeated)
    assert not torch.allclose(learned, uniform, atol=1e-3)


def test_temporal_ensemble_filters_wrong_labels_per_class():
    noisy_labels = np.array([0] * 40 + [1] * 40)
    logits = np.array([[4, 0]] * 35 + [[0, 4]] * 5 + [[0, 0.1]] * 20 + [[1, 0]] * 20)
    ensemble = TemporalEnsemble(smooth_labels(np.eye(2)[noisy_labels], 0.15), 0.8, 10)
    first_targets, _ = ensemble(logits)
    for _ in range(10):
        last_targets, weights = ensemble(logits)
    assert np.flatnonzero(weights).tolist() == [*range(35), *range(40, 60)]
    assert first_targets[37].argmax() == 0
    assert last_targets[37].argmax() == 1
    assert np.allclose(last_targets.sum(axis=1), 1)


def test_batched_greedy_decoding_matches_transformers(tiny_generator_path, monkeypatch):
    monkeypatch.setenv("SPACY_WEAK_CACHE", "off")
    generator = TextGenerator.load(tiny_generator_path)
    requests = [
        GenerationRequest("cooking:"),
        GenerationRequest("weather:", "the rain and"),
        GenerationRequest("sports:"),
    ]
    outputs = generator.generate_texts(requests, replace(DECODING, top_k=1), 0, CPU)
    network = generator.get_frozen_network(CPU)
    for request, output in zip(requests, outputs, strict=True):
        ids = torch.tensor([generator.tokenize_prompt(request.prompt, request.opener, 0)])
        expected_ids = network.generate(ids, max_new_tokens=12, pad_token_id=0)
        assert output.text == generator.tokenizer.decode(expected_ids[0, 3:].tolist())
        assert -3 < output.likelihood < 0


def test_generated_text_depends_only_on_seed_and_request_index(tiny_generator_path, monkeypatch):
    monkeypatch.setenv("SPACY_WEAK_CACHE", "off")
    generator = TextGenerator.load(tiny_generator_path)

    def generate_texts(count, seed):
        outputs = generator.generate_texts(
            [GenerationRequest("sports:")] * count, DECODING, seed, CPU
        )
        return [output.text for output in outputs]

    texts = generate_texts(9, seed=0)
    assert generate_texts(5, seed=0) == texts[:5]
    assert generate_texts(5, seed=1) != texts[:5]
    assert len(set(texts)) > 5


def test_chat_generator_applies_chat_template(tiny_generator_path, tmp_path):
    generator = TextGenerator.load(tiny_models.build_chat_generator(tmp_path, tiny_generator_path))
    expected_ids = TextGenerator.load(tiny_generator_path).tokenize_prompt("sports:", "", 0)
    assert generator.tokenize_prompt("sports", "", 0) == expected_ids
    outputs = generator.generate_texts([GenerationRequest("cooking")] * 5, DECODING, 0, CPU)
    assert compute_on_topic_fraction((output.text, "cooking") for output in outputs) > 0.8


def test_encoder_decoder_generates_texts(tmp_path):
    generator = TextGenerator.load(tiny_models.build_encoder_decoder(tmp_path))
    decoding = replace(DECODING, max_tokens=40, temperature=100, top_k=200)
    outputs = generator.generate_texts([GenerationRequest("a", "the")] * 20, decoding, 0, CPU)
    assert sum(bool(output.text) for output in outputs) > 2


@given(st.text('ab ."\n'), st.booleans())
def test_truncated_output_is_prefix_without_stop_characters(text, has_ended):
    truncated = _trim_generated_text(text, '"\n', has_ended)
    assert " ".join(text.split()).startswith(truncated)
    assert not set(truncated) & set('"\n')
    assert has_ended or truncated[-1:] in ("", ".")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prompts": "No label"}, "to contain {label}"),
        ({"prompts": "{label} {subject}"}, "both a `subject_prompt`"),
        ({"temperature": 0}, "`temperature` of zerogen"),
        ({"prompts": [["golf", "Golf:"]]}, "`prompts`: expected one of the labels"),
        ({"text_tokens": 63}, "63 free tokens"),
        ({"text_tokens": 8}, "whole sentences for each label"),
    ],
)
def test_invalid_generation_setting_raises(
    tiny_encoder_path, generator_settings, settings, message
):
    with pytest.raises(InputError, match=message):
        make_nlp_with_method(tiny_encoder_path, ZeroGen(**generator_settings | settings))[1].fit([])


def test_encoder_checkpoint_as_generator_raises(tiny_encoder_path):
    _, textcat = make_nlp_with_method(tiny_encoder_path, ZeroGen(generator=tiny_encoder_path))
    with pytest.raises(InputError, match="a language model that writes text"):
        textcat.fit([])


def test_fewgen_requires_examples_of_every_label(tiny_encoder_path, tuning_settings):
    _, textcat = make_nlp_with_method(tiny_encoder_path, FewGen(**tuning_settings))
    with pytest.raises(InputError, match="got none of 'cooking', 'weather'"):
        textcat.fit(TEXTS, examples=[("goal", "sports")])


def test_fewgen_requires_causal_generator(tiny_encoder_path, tuning_settings, tmp_path):
    settings = tuning_settings | {"generator": tiny_models.build_encoder_decoder(tmp_path)}
    with pytest.raises(InputError, match="a causal `generator`"):
        make_nlp_with_method(tiny_encoder_path, FewGen(**settings))[1].fit([], examples=EXAMPLES)


def test_generation_rejects_over_200_labels(tiny_encoder_path):
    with pytest.raises(InputError, match="at most 200 labels"):
        make_nlp_with_method(tiny_encoder_path, ZeroGen(), labels=list(map(str, range(201))))[
            1
        ].fit([])


def test_default_generator_requires_english(tiny_encoder_path):
    _, textcat = make_nlp_with_method(tiny_encoder_path, ZeroGen())
    textcat.lang = "de"
    with pytest.raises(InputError, match="writes English by default"):
        textcat.fit([])

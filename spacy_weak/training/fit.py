"""The sequence of steps that every fit runs."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from ..encoders.runtime.devices import resolve_device
from ..encoders.script_validation import require_supported_script
from ..features.corpus_features import CorpusFeatures
from ..models.text_scorer import TextScorer
from ..pairs import require_pairs
from ..report.fit_report import FitReport
from ..text.cleaning import Cleaner
from ..utils.progress import record_stage_times, time_stage
from .corpus import TrainingCorpus
from .fit_metadata import FitMetadata
from .label_description import add_label_descriptions
from .model_training import train_model
from .preprocessing import prepare_training_corpus
from .pseudo_labelling import generate_pseudo_labels
from .reporting import build_fit_metadata, build_fit_report
from .settings import FitSettings
from .validation import validate_fit_input


@dataclass(frozen=True)
class FitResult:
    """The report for the user, and the state that the component keeps."""

    report: FitReport
    scorer: TextScorer
    metadata: FitMetadata


def run_fit(settings: FitSettings, texts: Iterable[Any], examples: Any, meta: Any) -> FitResult:
    """Run a whole fit: validate, clean and pseudo-label `texts`, and train `settings.model`.

    The model is modified in place. Return the report, the scorer and the metadata to save.
    """
    start_time = time.perf_counter()
    device = resolve_device(settings.device)
    with record_stage_times() as stage_seconds:
        with time_stage("Reading"):
            fit_input = validate_fit_input(settings, texts, examples, meta)
        if replaced_model := settings.replaced_model:
            has_oracle = settings.oracle is not None
            replaced_model.warn_if_discarded(fit_input.example_targets, has_oracle=has_oracle)
        settings, descriptions = add_label_descriptions(settings)
        with time_stage("Reading"):
            corpus, scorer = prepare_training_corpus(settings, fit_input)
        with time_stage("Loading"):
            features = _load_features(settings, corpus, device)
        with time_stage("Labelling"):
            labelling = generate_pseudo_labels(settings, corpus, features)
        training = train_model(settings, corpus, features, labelling.pseudo_labels, scorer)
    seconds = time.perf_counter() - start_time
    report = build_fit_report(
        settings,
        corpus,
        labelling,
        training,
        descriptions=descriptions,
        seconds=seconds,
        stage_seconds=stage_seconds,
    )
    metadata = build_fit_metadata(report, corpus, features, training.scorer)
    if settings.earlier_model:
        metadata = settings.earlier_model.extend_metadata(metadata, corpus.raw_example_texts)
    return FitResult(report, training.scorer, metadata)


def _load_features(
    settings: FitSettings, corpus: TrainingCorpus, device: torch.device
) -> CorpusFeatures:
    """Load the model's encoders, and return lazy features of the examples and sampled texts."""
    model, labels, lang = settings.model, settings.labels, settings.lang
    texts = corpus.texts[: corpus.encoded_count]
    if model.reads_pairs:
        require_pairs(texts)
    features = CorpusFeatures(
        texts=texts,
        labels=labels,
        encoders=model.get_encoders(labels, lang),
        device=device,
        lang=lang,
        unsampled_texts=corpus.get_texts(corpus.unsampled_rows.tolist()),
    )
    if model.discounts_boilerplate and settings.clean:
        features = replace(features, with_boilerplate=partial(corpus.reclean_text, Cleaner(lang)))
    require_supported_script(texts, features.encoder.transformer, lang)
    return features

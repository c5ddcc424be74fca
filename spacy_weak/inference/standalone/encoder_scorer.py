"""Loading the default model from an export's files."""

import math
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import joblib
import safetensors.numpy

from ...labels import LabelSet
from ...text.ngrams import HashedTfidfVocabulary
from ...text.passage_selection import compute_relevance
from ...utils.arrays import Array
from ...utils.threads import get_thread_count, limit_tokenizer_threads
from ..cascade import CascadePredictor, EarlyExitHeads, EncodedCascade, LinearHead, NgramHead
from ..onnx_encoder import OnnxEncoder
from ..pooling import PoolingConfig
from ..sliding_window import SlidingWindowEncoder
from ..string_scorer import StringScorer, load_preprocessors
from ..subword_tokenizer import SubwordTokenizer
from . import file_names
from .settings import read_settings


@dataclass(frozen=True)
class EncoderScorer(StringScorer):
    """Scores strings with an exported cascade.

    arrays (dict[str, Array]): The contents of weights.safetensors.
    encoder_id (tuple[Path, int]): The model directory, and the index of the label set whose files
        hold the encoder.
    """

    predictor: CascadePredictor
    encoder: SlidingWindowEncoder
    arrays: dict[str, Array]
    encoder_id: tuple[Path, int]

    @classmethod
    def load(
        cls, directory: Path, settings: dict[str, Any], labels: LabelSet, set_index: int
    ) -> EncoderScorer:
        """Load the exported encoder and cascade classifier from the files in `directory`."""
        arrays = _load_arrays(directory, set_index)
        encoder_index = settings.get("encoder_index", set_index)
        cleaner, passages = load_preprocessors(settings, settings["lang"])
        return cls(
            labels,
            settings["lang"],
            cleaner,
            passages,
            predictor=_load_predictor(arrays, settings.get("gate")),
            encoder=_load_encoder(directory, encoder_index),
            arrays=arrays,
            encoder_id=(directory, encoder_index),
        )

    def get_cascade(self) -> EncodedCascade:
        """Return the cascade and its encoder, which other label sets may share."""
        return EncodedCascade(self.predictor, self.encoder, self.encoder_id)

    def predict_logits(self, texts: list[str]) -> Array:
        """Return (text_count, label_count) logits from each text's first confident stage.

        The cascade's stages are the n-gram classifier, the early exits and the final classifier.
        """
        return self.predictor.predict(texts, self.encoder)[0]

    def compute_relevance(self, passages: list[str], cached: bool = True) -> Array:
        """Return each passage's highest zero-shot label logit. `cached` is ignored."""
        vectors = self.encoder.embed(passages)
        return compute_relevance(vectors @ self.arrays["names.weights"] + self.arrays["names.bias"])


@cache
def _load_arrays(directory: Path, set_index: int) -> dict[str, Array]:
    """Load the weights of the label set at `set_index`."""
    return safetensors.numpy.load_file(
        directory / file_names.add_set_prefix(file_names.WEIGHTS, set_index)
    )


def _load_predictor(arrays: dict[str, Array], gate: dict[str, Any] | None) -> CascadePredictor:
    """Build the cascade classifier from the exported weight `arrays`.

    `gate` holds the settings of the first-stage n-gram classifier, or is None if there is none.
    """
    ngram_head = exits = None
    if gate:
        ngram_head = NgramHead(
            HashedTfidfVocabulary(arrays["first_buckets.ids"], arrays["first_buckets.idf"]),
            arrays["first.weights"],
            arrays["first.bias"],
            exclusive=gate["exclusive"],
            # JSON has no infinity.
            min_margin=math.inf if gate["least_margin"] is None else gate["least_margin"],
            min_ngram_count=gate["least_known"],
        )
    if "exits.weights" in arrays:
        exits = EarlyExitHeads(
            arrays["exits.weights"], arrays["exits.biases"], arrays["exits.least_margins"]
        )
    final_head = LinearHead(arrays["last.dense"], arrays["last.sparse"], arrays["last.bias"])
    vocabulary = HashedTfidfVocabulary(arrays["last_buckets.ids"], arrays["last_buckets.idf"])
    return CascadePredictor(ngram_head, exits, final_head, vocabulary)


@cache
def _load_encoder(directory: Path, set_index: int) -> SlidingWindowEncoder:
    """Build the sentence encoder from the tokenizer and ONNX graphs of the set at `set_index`."""
    arrays = _load_arrays(directory, set_index)
    settings = read_settings(directory, set_index)["encoder"]
    tokenizer_path = directory / file_names.add_set_prefix(file_names.TOKENIZER, set_index)
    projections = [
        (name, arrays[f"projections.{index}"].tobytes())
        for index, name in enumerate(settings["projections"])
    ]
    graph_paths = [
        str(directory / file_names.add_set_prefix(file_names.GRAPH.format(number), set_index))
        for number in range(1, settings["graphs"] + 1)
    ]
    limit_tokenizer_threads()
    thread_count = get_thread_count(joblib.cpu_count())
    return SlidingWindowEncoder(
        tokenizer=SubwordTokenizer(tokenizer_path.read_text("utf-8")),
        pooling_config=PoolingConfig.from_dict(settings["recipe"] | {"projections": projections}),
        window=settings["window"],
        max_windows=settings["max_windows"],
        exit_count=len(graph_paths) - 1,
        start_encoding=partial(OnnxEncoder(graph_paths).start_encoding, workers=thread_count),
    )

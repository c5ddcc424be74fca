"""A spacy-transformers encoder and a head on its first token, fine-tuned on pseudo-labels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, cast

import numpy as np
import torch
from spacy.tokens import Doc, Span
from spacy.util import minibatch
from spacy_transformers.data_classes import HFObjects
from spacy_transformers.layers.transformer_model import TransformerModel
from thinc.api import Model, NumpyOps, Optimizer

from ..algorithms.pseudo_labels import PseudoLabels
from ..algorithms.sample_selection import balance_weights
from ..algorithms.top_k_scores import to_dense
from ..encoders.masked_lm import get_default_masked_lm
from ..encoders.protocols import TextEncoder
from ..encoders.runtime.batching import map_by_length
from ..encoders.runtime.devices import use_mixed_precision
from ..encoders.transformer import Transformer
from ..errors import InputError, check_range
from ..features.corpus_features import CorpusFeatures
from ..finetuning.layer_freezing import CachedHiddenStates, SplitNetwork, build_classifier_head
from ..finetuning.training_loop import Schedule, fine_tune, predict_logits
from ..inference.sliding_window import compute_window_spans
from ..labels import LabelSet
from ..text.doc_utils import make_private_doc
from ..utils.arrays import Array, average_segments
from ..utils.limits import iter_bounded_batches
from ..utils.progress import show_progress
from .base import Student
from .encoder_ngrams import build_encoder_ngrams
from .migrations import migrate_tuned_transformer

# In the order of the classifier head's `parameters()`.
_PARAMS = ("dense", "dense_bias", "output", "output_bias")
_DEFAULT_CPU_TUNED_LAYERS = 2
_TOP_LAYERS_LEARN_RATE_FACTOR = 5
_MIN_STEPS = 40
_MAX_CHUNK_TEXTS = 5000
_CHARACTERS_PER_TOKEN = 4


def build_tuned_transformer(
    *,
    encoder: str | None = None,
    window: int = 128,
    max_windows: int = 4,
    tuned_layers: int | None = None,
    epochs: int = 3,
    learn_rate: float = 2e-5,
    batch_size: int = 32,
    untuned: Student | None = None,
) -> Student:
    """Build `spacy-weak.TunedTransformer.v1`. Nothing is loaded until it is used.

    encoder (str | None): Hub name or directory. The default depends on the pipeline's language.
    window (int): spaCy tokens that the encoder reads at once.
    max_windows (int): Windows per text. In a longer text they are evenly spaced.
    tuned_layers (int | None): Top layers to tune. By default two on a CPU, and all on a GPU.
    learn_rate (float): The rate if all layers are tuned. It is multiplied by 5 otherwise.
    untuned (Student | None): Predicts before a fit, and supplies the method's sentence encoder.
    """
    for setting, value, minimum, maximum in (
        ("window", window, 8, 8192),
        ("max_windows", max_windows, 1, 1000),
        ("tuned_layers", 1 if tuned_layers is None else tuned_layers, 1, 100),
        ("epochs", epochs, 1, 1000),
        ("learn_rate", learn_rate, 1e-9, 0.1),
        ("batch_size", batch_size, 1, 10_000),
    ):
        check_range("the model", setting, value, minimum, maximum)
    untuned = untuned or build_encoder_ngrams()
    get_spans = partial(_split_into_spans, window, max_windows)
    model = TunedTransformer(
        "tuned_transformer",
        _forward,
        params=dict.fromkeys(_PARAMS),
        attrs={"window": window, "max_windows": max_windows, "tuned_source": None},
        layers=[TransformerModel("", get_spans, {}, {}), untuned],
        ops=NumpyOps(),
    )
    model.checkpoint_name = encoder
    model.tuned_layer_count = tuned_layers
    model.schedule = Schedule(learn_rate, epochs, batch_size, _MIN_STEPS)
    model.empty_untuned_bytes = untuned.to_bytes()
    return model


class TunedTransformer(Student):
    """A fine-tuned transformer. It reads Docs, because its windows count spaCy tokens."""

    checkpoint_name: str | None
    tuned_layer_count: int | None
    schedule: Schedule
    # The state of `untuned` before it loads an encoder.
    empty_untuned_bytes: bytes

    @property
    def untuned(self) -> Student:
        """The model that predicts before the first fit, and supplies the sentence encoder."""
        return cast(Student, self.layers[1])

    @property
    def is_tuned(self) -> bool:
        """Whether the model has been fine-tuned, so that its output layer has weights."""
        return bool(self.has_param("output"))

    @property
    def tuned_sources(self) -> list[dict[str, Any] | None]:
        """A list with the provenance of the fine-tuned checkpoint, or `[]` before a fit."""
        return [self.attrs.get("tuned_source")] if self.is_tuned else []

    @property
    def _span_getter(self) -> Callable[[list[Doc]], list[list[Span]]]:
        """The function that splits each Doc into the token windows that the transformer reads."""
        return partial(_split_into_spans, self.attrs["window"], self.attrs["max_windows"])

    def get_encoders(self, labels: LabelSet, lang: str) -> list[TextEncoder]:
        """Return the frozen encoders of the `untuned` submodel, even after fine-tuning."""
        return self.untuned.get_encoders(labels, lang)

    def initialize_weights(self, labels: LabelSet, lang: str) -> None:
        """Set zero-shot weights on the `untuned` submodel. Do nothing after fine-tuning."""
        if not self.is_tuned:
            self.untuned.initialize_weights(labels, lang)

    def fit(self, pseudo_labels: PseudoLabels, corpus: CorpusFeatures, seed: int) -> Array:
        """Fine-tune a transformer on the pseudo-labels, and return its logits for `corpus`.

        Texts with weight 0 are skipped. Raise InputError if no text remains.
        """
        train_rows = np.flatnonzero(pseudo_labels.weights > 0)
        if not len(train_rows):
            raise InputError(
                "Expected texts to fine-tune on, but `method` gave every pseudo-label weight 0. "
                "Give more texts, or choose another method."
            )
        transformer = Transformer.load(self.checkpoint_name or get_default_masked_lm(corpus.lang))
        network = SplitNetwork(
            transformer, corpus.device, self.tuned_layer_count, _DEFAULT_CPU_TUNED_LAYERS
        )
        schedule = self.schedule
        if network.frozen_layer_count:
            learn_rate = _TOP_LAYERS_LEARN_RATE_FACTOR * schedule.learn_rate
            schedule = replace(schedule, learn_rate=learn_rate)

        texts = [pseudo_labels.texts[row] for row in train_rows]
        states, text_indices = self._run_frozen_layers(network, texts, corpus.lang)
        targets = to_dense(pseudo_labels.targets[train_rows])
        text_weights = balance_weights(pseudo_labels.weights[train_rows], targets)
        weight_per_window = text_weights / np.bincount(text_indices)
        head = build_classifier_head(transformer.hidden_size, targets.shape[1], seed)
        top_layers = fine_tune(
            network.build_top_layers(head),
            states,
            np.arange(len(text_indices)),
            targets[text_indices],
            schedule,
            seed,
            weights=weight_per_window[text_indices],
            exclusive=corpus.labels.exclusive,
        )
        logits = []
        for chunk in minibatch(corpus.texts, _MAX_CHUNK_TEXTS):
            states, text_indices = self._run_frozen_layers(network, chunk, corpus.lang)
            logits.append(_average_by_text(predict_logits(top_layers, states), text_indices))

        self._layers[0] = self._build_transformer_layer(network.merge_tuned_layers(top_layers))
        self.attrs["tuned_source"] = transformer.source
        for name, values in zip(_PARAMS, top_layers.head.parameters(), strict=True):
            self.set_param(name, self.ops.as_contig(values.detach().cpu().numpy().T))
        # From now on only the transformer predicts, so the sentence encoder need not be saved.
        self.untuned.from_bytes(self.empty_untuned_bytes)
        self.device_override = corpus.device
        return np.vstack(logits)

    def embed_and_predict(self, texts: list[str], lang: str) -> tuple[Array, Array]:
        """Return the output layer's inputs and logits. Before a fit, delegate to `untuned`."""
        if not self.is_tuned:
            return self.untuned.embed_and_predict(texts, lang)
        chunks = []
        with show_progress("Predicting", len(texts)) as bar:
            for batch in iter_bounded_batches(texts, len):
                chunks.append(self.embed_docs([make_private_doc(text, lang) for text in batch]))
                bar.update(len(batch))
        embeddings = np.vstack(chunks)
        return embeddings, self.apply_output_layer(embeddings)

    def embed_docs(self, docs: list[Doc]) -> Array:
        """Return the output layer's inputs, averaged over windows: (doc_count, hidden_size)."""
        layer = cast(Any, self.layers[0])
        device = self.device
        layer.transformer.to(device)
        # thinc turns CUDA's mixed precision off unless its shim asks for it.
        layer.layers[0].shims[0]._mixed_precision = device.type == "cuda"
        # The first call sets the tokenizer's padding, which threads must not do concurrently.
        layer.tokenizer(["a"], padding="longest")

        def embed_batch(indices: Array) -> Array:
            """Return one embedding per Doc at `indices`, averaged over its windows."""
            with use_mixed_precision(device):
                output = layer.predict([docs[index] for index in indices])
            states = output.model_output.last_hidden_state[:, 0].float().cpu().numpy()
            hidden = np.tanh(states @ self.get_param("dense") + self.get_param("dense_bias"))
            text_indices = np.repeat(np.arange(len(indices)), list(map(len, output.spans)))
            return _average_by_text(hidden, text_indices)

        lengths = np.array([len(doc.text) // _CHARACTERS_PER_TOKEN + 2 for doc in docs])
        return map_by_length(embed_batch, lengths, device)

    def apply_output_layer(self, embeddings: Array) -> Array:
        """Map the result of `embed_docs` to logits of shape (doc_count, label_count)."""
        return embeddings @ self.get_param("output") + self.get_param("output_bias")

    def finish_update(self, optimizer: Optimizer) -> None:
        """Apply the gradients to this model or, before a fit, to `untuned`."""
        # Before a fit, the transformer layer is empty, and thinc would raise an error on it.
        Model.finish_update(self if self.is_tuned else self.untuned, optimizer)

    def use_params(self, params: dict[tuple[int, str], Any]) -> Any:
        """Return thinc's context for temporary `params`, on `untuned` before a fit."""
        return Model.use_params(self if self.is_tuned else self.untuned, params)

    def _run_frozen_layers(
        self, network: SplitNetwork, texts: list[str], lang: str
    ) -> tuple[CachedHiddenStates, Array]:
        """Split `texts` into windows, and run the transformer's frozen lower layers on them.

        Return the hidden states, and the index in `texts` of each window: (window_count,).
        """
        docs = (make_private_doc(text, lang) for text in texts)
        windows = [[span.text for span in self._span_getter([doc])[0]] for doc in docs]
        transformer = network.transformer
        inputs = transformer.tokenize_for_classification(
            list(chain(*windows)), transformer.max_tokens
        )
        text_indices = np.repeat(np.arange(len(texts)), list(map(len, windows)))
        return network.run_frozen_layers(inputs), text_indices

    def _build_transformer_layer(self, transformer: Transformer) -> TransformerModel:
        """Wrap the tuned weights in a spacy-transformers layer."""
        from transformers import PreTrainedTokenizerFast

        # thinc leaves a network in training mode, even while another thread predicts.
        network = transformer.with_config(
            hidden_dropout_prob=0, attention_probs_dropout_prob=0
        ).build()
        for weights in network.pooler.parameters() if hasattr(network, "pooler") else ():
            # The pooler is unused, and would otherwise get new random weights in each fit.
            torch.nn.init.zeros_(weights)
        tokenizer = PreTrainedTokenizerFast(
            tokenizer_object=transformer.tokenizer,
            pad_token=transformer.tokenizer.id_to_token(network.config.pad_token_id or 0),
            model_max_length=transformer.max_tokens,
            model_input_names=["input_ids", "attention_mask"],
            split_special_tokens=True,
        )
        layer = TransformerModel("", self._span_getter, {}, {})
        layer.attrs["set_transformer"](layer, HFObjects(tokenizer, network, None))
        return layer

    def __getstate__(self) -> Any:
        """Move any fine-tuned transformer to the CPU, and return the pickle state."""
        # CUDA tensors would not unpickle on a machine without a GPU.
        if self.is_tuned:
            cast(Any, self.layers[0]).transformer.cpu()
        return super().__getstate__()

    def from_dict(self, message: dict[str, Any]) -> TunedTransformer:
        """Load thinc's serialized state `message` in place, including its window settings."""
        super().from_dict(migrate_tuned_transformer(message))
        # The saved window settings override those of the config.
        self.layers[0].attrs["get_spans"] = self._span_getter
        return self


def _forward(model: TunedTransformer, docs: list[Doc], is_train: bool) -> tuple[Array, Callable]:
    """Return logits and a backprop callback that trains only the output layer.

    Before a fit, run `model.untuned` instead.
    """
    if not model.is_tuned:
        return model.untuned(docs, is_train)
    embeddings = model.embed_docs(docs)

    def backprop(d_logits: Array) -> list[Doc]:
        """Accumulate the gradients of the output layer's weights and bias, and return `[]`."""
        model.inc_grad("output", cast(Any, embeddings.T @ d_logits))
        model.inc_grad("output_bias", cast(Any, d_logits.sum(axis=0)))
        return []

    return model.apply_output_layer(embeddings), backprop


def _split_into_spans(window: int, max_windows: int, docs: list[Doc]) -> list[list[Span]]:
    """Split each Doc into at most `max_windows` spans of at most `window` tokens."""
    return [
        [doc[start:end] for start, end in compute_window_spans(len(doc), window, max_windows)]
        for doc in docs
    ]


def _average_by_text(window_rows: Array, text_indices: Array) -> Array:
    """Return one vector per text: the mean of its windows' vectors in `window_rows`.

    `text_indices` is sorted, and holds the text index of each window.
    """
    first_indices = np.unique(text_indices, return_index=True)[1]
    return average_segments(window_rows, first_indices).astype(np.float32)

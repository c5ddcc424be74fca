"""LOTClass: Meng, Zhang, Huang, Xiong, Ji, Zhang and Han, EMNLP 2020.

docs/methods.md lists the differences from the paper.
"""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy.special import softmax

from ....algorithms.pseudo_labels import PseudoLabels
from ....algorithms.sample_selection import balance_weights
from ....encoders.masked_lm import MaskedLanguageModel
from ....encoders.transformer import TokenInputs
from ....errors import InputError, check_range, format_values
from ....finetuning.layer_freezing import (
    CachedHiddenStates,
    SplitNetwork,
    build_classifier_head,
    build_prompt_head,
)
from ....finetuning.target_updates import self_train
from ....finetuning.training_loop import Schedule, fine_tune, predict_logits
from ....utils.arrays import Array
from ....utils.progress import time_stage
from ...task import Task
from ..common.keywords import extract_label_words
from ..common.word_vectors import split_words
from .substitutes import (
    CategoryMatcher,
    SubstitutePredictor,
    find_content_tokens,
    tokenize_occurrences,
)

_MAX_CATEGORY_TOKENS = 100
_MIN_TEXTS_PER_LABEL = 10
_CPU_TUNED_LAYERS = 2


@dataclass(frozen=True)
class LotClass:
    """Find words that indicate a label, learn to predict it with them masked, and self-train.

    encoder (str): Hub name or directory of a masked language model.
    max_texts (int): The size of the random sample that the method labels.
    max_tokens (int): The maximum number of tokens per text.
    matches (int): A word indicates a label if more than this many of its 50 substitutes are in
        that label's category vocabulary.
    tuned_layers (int | None): The number of top layers to fine-tune. By default, two on a CPU
        and all layers on a GPU.
    epochs (float): The number of epochs of self-training.
    """

    encoder: str = "google-bert/bert-base-uncased"
    max_texts: int = 3000
    max_tokens: int = 128
    matches: int = 20
    tuned_layers: int | None = None
    epochs: float = 2

    def __post_init__(self) -> None:
        check_range("lotclass", "max_texts", self.max_texts, 1, 50_000)
        check_range("lotclass", "max_tokens", self.max_tokens, 16, 8192)
        check_range("lotclass", "matches", self.matches, 0, 49)
        check_range("lotclass", "epochs", self.epochs, 0.0, 100.0)
        if self.tuned_layers is not None:
            check_range("lotclass", "tuned_layers", self.tuned_layers, 1, 100)

    def __call__(self, task: Task) -> PseudoLabels:
        task.require_one_label("lotclass")
        model = MaskedLanguageModel.load_masked(self.encoder, "encoder")
        network = SplitNetwork(model, task.views.device, self.tuned_layers, _CPU_TUNED_LAYERS)
        content_tokens = find_content_tokens(model, task.views.lang)
        vocabularies = self._build_category_vocabularies(task, model, network, content_tokens)
        task = task.sample(self.max_texts)
        inputs = model.tokenize_for_classification(task.texts, self.max_tokens)
        hidden_states = network.run_frozen_layers(inputs)
        masked_inputs, targets = self._mask_indicative_words(
            model, network, inputs, hidden_states, vocabularies, content_tokens
        )

        # Masked category prediction.
        head = build_classifier_head(model.hidden_size, len(vocabularies), task.seed)
        learn_rate = 2e-4 if network.frozen_layer_count else 2e-5
        classifier = fine_tune(
            network.build_top_layers(head),
            network.run_frozen_layers(masked_inputs),
            np.arange(len(targets)),
            targets,
            Schedule(learn_rate, epochs=3, batch_size=32, min_steps=40),
            task.seed,
            weights=balance_weights(np.ones(len(targets)), targets),
        )
        if self.epochs:
            learn_rate = 4e-5 if network.frozen_layer_count else 1e-6
            schedule = Schedule(learn_rate, epochs=self.epochs, batch_size=32)
            classifier = self_train(classifier, hidden_states, task.known, schedule, task.seed)
        logits = predict_logits(classifier, hidden_states)
        posterior = task.clamp_example_rows(softmax(logits, axis=1))
        words = {
            name: list(dict.fromkeys(content_tokens[token] for token in vocabulary))
            for name, vocabulary in zip(task.labels.names, vocabularies, strict=True)
        }
        weights = np.ones(len(posterior), np.float32)
        return PseudoLabels(task.texts, posterior, weights, pool_sizes=[len(targets)], words=words)

    def _build_category_vocabularies(
        self,
        task: Task,
        model: MaskedLanguageModel,
        network: SplitNetwork,
        content_tokens: dict[int, str],
    ) -> list[list[int]]:
        """Return, per label, the token IDs that most often substitute for its words.

        A token that several labels have is removed, unless it is one of the label's words.
        """
        words_by_label = extract_label_words(task, split_words)
        all_label_words = dict.fromkeys(chain(*words_by_label))
        inputs, occurrence_words = tokenize_occurrences(
            model, all_label_words, task.texts, task.views.lang, self.max_tokens
        )
        top_layers = network.build_top_layers(build_prompt_head(network, model.decoder))
        substitutes = np.zeros(0, int)
        # There is no occurrence if all label names consist of punctuation.
        if occurrence_words:
            hidden_states = network.run_frozen_layers(inputs)
            substitutes = predict_logits(SubstitutePredictor(top_layers), hidden_states)
        candidates_by_label = []
        for words in words_by_label:
            label_substitutes = substitutes[np.isin(occurrence_words, words)]
            counts: Counter[int] = Counter(label_substitutes.ravel().tolist())
            top_tokens = [token for token, _ in counts.most_common(_MAX_CATEGORY_TOKENS)]
            candidates_by_label.append([token for token in top_tokens if token in content_tokens])
        label_counts = Counter(chain(*candidates_by_label))
        vocabularies = [
            [
                token
                for token in candidates
                if content_tokens[token] in words
                or (label_counts[token] == 1 and content_tokens[token] not in all_label_words)
            ]
            for candidates, words in zip(candidates_by_label, words_by_label, strict=True)
        ]
        empty_labels = [
            name for name, tokens in zip(task.labels.names, vocabularies, strict=True) if not tokens
        ]
        if empty_labels:
            raise InputError(
                "The lotclass method needs substitute words that are specific to each label name, "
                f"but found none for {format_values(empty_labels)}. Add common words as keywords, "
                "or use the auto method."
            )
        return vocabularies

    def _mask_indicative_words(
        self,
        model: MaskedLanguageModel,
        network: SplitNetwork,
        inputs: TokenInputs,
        hidden_states: CachedHiddenStates,
        vocabularies: list[list[int]],
        content_tokens: dict[int, str],
    ) -> tuple[TokenInputs, Array]:
        """Build the training set of masked category prediction.

        A text is included once for each label that it indicates, with that label's indicative
        words masked.

        RETURNS: The masked sequences, and one-hot targets of shape (n_sequences, n_labels).
        """
        token_labels = np.full(len(model.decoder[0]), -1)
        for label, vocabulary in enumerate(vocabularies):
            token_labels[vocabulary] = label
        positions = [
            [position for position, token in enumerate(ids) if token in content_tokens] or [0]
            for ids in inputs.sequences
        ]
        top_layers = network.build_top_layers(build_prompt_head(network, model.decoder))
        with time_stage("Finding indicative words"):
            matcher = CategoryMatcher(top_layers, token_labels, max(map(len, positions)))
            output = predict_logits(matcher, replace(hidden_states, positions=positions))
        position_labels, match_counts = output.swapaxes(0, 1)
        masked_inputs = TokenInputs([], [])
        sequence_labels = []
        for label in range(len(vocabularies)):
            label_matches = np.where(position_labels == label, match_counts, 0)
            # The threshold is lowered for a label that would otherwise have too few texts.
            attainable_count = np.sort(label_matches.max(axis=1))[-_MIN_TEXTS_PER_LABEL:][0]
            is_indicative = label_matches >= np.clip(attainable_count, 1, self.matches + 1)
            for row in np.flatnonzero(is_indicative.any(axis=1)):
                indices = np.flatnonzero(is_indicative[row])
                # At most half of the content words are masked, so that a short text has context.
                max_masks = (len(positions[row]) + 1) // 2
                mask_positions = [positions[row][index] for index in indices[:max_masks]]
                ids = np.array(inputs.sequences[row])
                ids[mask_positions] = model.config["mask_token_id"]
                masked_inputs.sequences.append(ids.tolist())
                masked_inputs.positions.append(mask_positions)
                sequence_labels.append(label)
        if not sequence_labels:
            raise InputError(
                "The lotclass method trains on corpus words that indicate a label, but found none. "
                "Add texts or keywords, or use the auto method."
            )
        return masked_inputs, np.eye(len(vocabularies), dtype=np.float32)[sequence_labels]

"""Substitutes of a word: the tokens that a masked language model predicts at its position."""

from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np
import torch
from torch import nn

from ....encoders.label_templates import get_label_templates
from ....encoders.masked_lm import MaskedLanguageModel
from ....encoders.transformer import TokenInputs
from ....finetuning.layer_freezing import Batch, TopLayers
from ....utils.arrays import Array
from ..common.word_vectors import WORD_PATTERN, filter_content_words

SUBSTITUTE_COUNT = 50
_MAX_OCCURRENCES_PER_WORD = 50
_MAX_CONTEXT_CHARACTERS = 300


def tokenize_occurrences(
    model: MaskedLanguageModel,
    words: Collection[str],
    texts: Sequence[str],
    lang: str,
    max_tokens: int,
) -> tuple[TokenInputs, list[str]]:
    """Find occurrences of `words` in `texts`, and tokenize each with its context.

    A word of several tokens is replaced by the mask token. A word with few occurrences is also
    inserted into the label templates.

    RETURNS: One sequence per occurrence with the word's position, and the word of each sequence.
    """
    occurrences = _find_occurrences(words, texts, lang)
    special_token_count = len(model.start_token_ids) + len(model.end_token_ids)
    tokens_per_side = (min(max_tokens, model.max_tokens) - special_token_count - 1) // 2
    inputs = TokenInputs([], [])
    for before, word, after in chain(*occurrences.values()):
        encodings = model.tokenize([before.rstrip(), f" {word}", after])
        left_ids, word_ids, right_ids = (encoding.ids for encoding in encodings)
        left_ids = model.start_token_ids + left_ids[-tokens_per_side:]
        right_ids = right_ids[:tokens_per_side] + model.end_token_ids
        if len(word_ids) != 1:
            word_ids = [model.config["mask_token_id"]]
        inputs.sequences.append(left_ids + word_ids + right_ids)
        inputs.positions.append([len(left_ids)])
    return inputs, [word for word, contexts in occurrences.items() for _ in contexts]


def _find_occurrences(
    words: Collection[str], texts: Sequence[str], lang: str
) -> dict[str, list[tuple[str, str, str]]]:
    """Map each word to its occurrences, as (left context, word as written, right context)."""
    occurrences: dict[str, list[tuple[str, str, str]]] = {word: [] for word in words}
    for text in texts:
        for match in WORD_PATTERN.finditer(text):
            contexts = occurrences.get(match[0].lower())
            if contexts is not None and len(contexts) < _MAX_OCCURRENCES_PER_WORD:
                start, end = match.span()
                before = text[max(0, start - _MAX_CONTEXT_CHARACTERS) : start]
                contexts.append((before, match[0], text[end : end + _MAX_CONTEXT_CHARACTERS]))
    templates = [template.split("{}") for template in get_label_templates(lang)]
    for word, contexts in occurrences.items():
        contexts += [(before, word, after) for before, after in templates[len(contexts) :]]
    return occurrences


def find_content_tokens(model: MaskedLanguageModel, lang: str) -> dict[int, str]:
    """Map the ID of each token that can start a content word to its lower-cased text."""
    vocabulary_size = min(model.tokenizer.get_vocab_size(), len(model.decoder[0]))
    token_texts = model.tokenizer.decode_batch([[token] for token in range(vocabulary_size)])
    words = [text.strip().lower() for text in token_texts]
    content_words = set(filter_content_words([word for word in words if word.isalpha()], lang))
    return {token: word for token, word in enumerate(words) if word in content_words}


class SubstitutePredictor(nn.Module):
    """Predict the most probable tokens at the selected positions of a batch."""

    def __init__(self, top_layers: TopLayers) -> None:
        super().__init__()
        self.top_layers = top_layers

    def forward(self, batch: Batch) -> torch.Tensor:
        """Predict the top token IDs for each text's first marked word, (n_texts, n_substitutes)."""
        return self.predict_substitutes(batch)[:, 0]

    def predict_substitutes(self, batch: Batch) -> torch.Tensor:
        """Return the IDs of the masked language model's top tokens at each position of `batch`.

        The result is unsorted, with shape (n_texts, n_positions, n_substitutes).
        """
        logits = self.top_layers.compute_position_logits(batch)
        return logits.topk(SUBSTITUTE_COUNT, sorted=False).indices


class CategoryMatcher(SubstitutePredictor):
    """Find, at each position, the label whose category vocabulary has the most substitutes.

    token_labels (Array): The label of each token, or -1, shape (vocabulary_size,).
    max_positions (int): The number of positions to which the output is padded.
    """

    def __init__(self, top_layers: TopLayers, token_labels: Array, max_positions: int) -> None:
        super().__init__(top_layers)
        self.max_positions = max_positions
        self.label_count = max(1, int(token_labels.max()) + 1)
        device = next(top_layers.parameters()).device
        # Bin 0 collects the tokens that have no label.
        token_bins = torch.tensor(token_labels.astype(np.int64) + 1, device=device)
        self.register_buffer("token_bins", token_bins)

    def forward(self, batch: Batch) -> torch.Tensor:
        """Return, per word, the label with most of its substitute tokens, and their count.

        Label indices and counts are stacked as (n_texts, 2, max_positions).
        """
        bins = self.token_bins[self.predict_substitutes(batch)]
        counts = bins.new_zeros(*bins.shape[:2], self.label_count + 1)
        counts.scatter_add_(2, bins, torch.ones_like(bins))
        match_counts, labels = counts[..., 1:].max(dim=2)
        output = torch.stack([labels, match_counts * (batch.position_weights > 0)], dim=1).short()
        return nn.functional.pad(output, (0, self.max_positions - output.shape[2]))

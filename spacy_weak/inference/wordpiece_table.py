"""The fast model's forward pass."""

import numpy as np
from model2vec_rs import StaticModel, Tokenizer

from ..utils.arrays import MAX_NARROW_COLUMNS, Array
from ..utils.threads import limit_tokenizer_threads

_MAX_UNMAPPED_WEIGHTS = 4_000_000


class WordPieceTable:
    """Computes a text's logits as the weighted mean of its subword tokens' rows, plus a bias.

    tokenizer (str): The contents of tokenizer.json.
    token_ids (Array): The token of each row, of shape (row_count,). Other tokens have weight 0.
    weights (Array): Shape (row_count,).
    rows (Array): Logits, of shape (row_count, label_count).
    bias (Array): Shape (label_count,).
    """

    def __init__(
        self, tokenizer: str, token_ids: Array, weights: Array, rows: Array, bias: Array
    ) -> None:
        limit_tokenizer_threads()
        mapping = np.zeros(Tokenizer.from_str(tokenizer).vocab_size, np.int64)
        mapping[token_ids] = 1 + np.arange(len(token_ids))
        # `StaticModel` computes an unweighted mean, so an extra column holds the denominator.
        table = np.pad(rows, ((1, 0), (0, 1)), constant_values=1)
        table *= np.append(np.float32(0), weights)[:, None]
        # One row per vocabulary entry saves a lookup per token, if the table stays small.
        is_small = len(mapping) * table.shape[1] <= _MAX_UNMAPPED_WEIGHTS
        self._model = StaticModel.from_arrays(
            tokenizer,
            table[mapping] if is_small else table,
            token_mapping=None if is_small else mapping,
            max_length=None,
        )
        self.tokenizer = self._model.tokenizer
        self._bias = bias

    def __call__(self, texts: list[str]) -> Array:
        """Return logits of shape (text_count, label_count)."""
        limit_tokenizer_threads()
        means = self._model.encode(texts)
        means = np.asfortranarray(means) if means.shape[1] <= MAX_NARROW_COLUMNS else means
        logits = means[:, :-1] * (1 / np.maximum(means[:, -1:], 1e-12))
        logits += self._bias
        return logits

"""Natural language inference (NLI): whether a text entails a hypothesis about a label."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import nn

from ..errors import InputError
from ..utils.arrays import Array
from .masked_lm import truncate_middle
from .runtime.batching import run_batches
from .runtime.cache import compute_cached_rows
from .runtime.devices import get_precision
from .transformer import Transformer


class NliModel(Transformer):
    """A model trained on natural language inference, with its head."""

    kind = "an entailment (NLI) model, with its trained head"

    @classmethod
    def get_network_class(cls, config: Any) -> Any:
        """Return the classifier class. Raise a ValueError if it has no entailment label."""
        from transformers import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING

        if len(_find_label_columns(config.to_dict())) < 2:
            raise ValueError("it has no label that is named entailment")
        return MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING[type(config)]

    def build(self, precision: torch.dtype = torch.float32) -> Any:
        """Build a network whose `logits` output is concatenated with the last layer's input."""
        network = super().build(precision)
        *_, output_layer = (module for module in network.modules() if isinstance(module, nn.Linear))
        output_layer.register_forward_hook(
            lambda _, inputs, logits: torch.cat([logits, inputs[0]], dim=-1)
        )
        return network

    def predict_relations(
        self, pairs: Sequence[tuple[str, str]], max_tokens: int, device: torch.device
    ) -> tuple[Array, Array]:
        """Predict the NLI class of each (premise, hypothesis) pair, truncating both if needed.

        RETURNS (tuple[Array, Array]): The (pair_count, 3) probabilities of entailment, neutral
            and contradiction, and the (pair_count, hidden_size) inputs of the last layer.
        """
        special_token_count = self.tokenizer.num_special_tokens_to_add(True)
        max_content_tokens = min(max_tokens, self.max_tokens) - special_token_count
        premises, hypotheses = zip(*pairs, strict=True)
        truncated = self.truncate_texts(hypotheses, max_content_tokens // 2)
        rows = self._run_network(list(zip(premises, truncated, strict=True)), max_tokens, device)
        logits, states = np.split(rows, [len(self.config["id2label"])], axis=1)
        entailment, contradiction = softmax(logits, axis=1)[:, _find_label_columns(self.config)].T
        if logits.shape[1] == 2:
            # A binary model does not distinguish neutral from contradiction.
            contradiction /= 2
        neutral = (1 - entailment - contradiction).clip(0)
        return np.column_stack([entailment, neutral, contradiction]), states

    def truncate_texts(self, texts: Sequence[str], max_tokens: int) -> list[str]:
        """Truncate each text to at most `max_tokens` tokens."""
        return [
            text[: encoding.offsets[max_tokens - 1][0]] if len(encoding) > max_tokens else text
            for text, encoding in zip(texts, self.tokenize(texts), strict=True)
        ]

    def compute_cached_logits(
        self, pairs: Sequence[tuple[str, str]], max_tokens: int, device: torch.device
    ) -> Array:
        """Return the entailment logits of `compute_logits`, with caching and a progress bar."""
        settings = (max_tokens, device.type, get_precision(device))
        return compute_cached_pair_rows(
            pairs,
            f"entailment 1 {self.fingerprint} {settings}",
            lambda chunk: self.compute_logits(chunk, max_tokens, device),
            title="Judging",
        )

    def compute_logits(
        self, pairs: Sequence[tuple[str, str]], max_tokens: int, device: torch.device
    ) -> Array:
        """Return (pair_count, 2) logits for (text, hypothesis) pairs.

        The columns are entailment and contradiction, or "not entailment" in a binary model.
        """
        return self._run_network(pairs, max_tokens, device)[:, _find_label_columns(self.config)]

    def _tokenize_pairs(
        self, pairs: Sequence[tuple[str, str]], max_tokens: int
    ) -> tuple[list[list[int]], list[list[int]]]:
        """Return each pair's token ids and token type ids. Only the premises are truncated."""
        max_tokens = min(max_tokens, self.max_tokens)
        sequences: list[list[int]] = []
        type_ids: list[list[int]] = []
        premises, hypotheses = map(self.tokenize, zip(*pairs, strict=True))
        for premise, hypothesis in zip(premises, hypotheses, strict=True):
            encoding = self.tokenizer.post_process(premise, hypothesis)
            fixed_length = len(encoding) - len(premise)
            if fixed_length >= max_tokens:
                raise InputError(
                    f"Expected a hypothesis shorter than {max_tokens} tokens, but one has "
                    f"{fixed_length}. Shorten it, or raise `max_tokens`."
                )
            start = len(self.start_token_ids)
            end = start + len(premise)
            for rows, ids in ((sequences, encoding.ids), (type_ids, encoding.type_ids)):
                truncated = truncate_middle(ids[start:end], max_tokens - fixed_length)
                rows.append(ids[:start] + truncated + ids[end:])
        return sequences, type_ids

    def _run_network(
        self, pairs: Sequence[tuple[str, str]], max_tokens: int, device: torch.device
    ) -> Array:
        """Return per pair the NLI logits, concatenated with the last layer's input.

        The shape is (pair_count, class_count + hidden_size).
        """
        sequences, type_ids = self._tokenize_pairs(pairs, max_tokens)
        network = self.get_frozen_network(device)

        def forward(ids: torch.Tensor, indices: list[int]) -> torch.Tensor:
            inputs = {"input_ids": ids}
            if self.config.get("type_vocab_size", 0) > 1:
                batch_type_ids = [type_ids[index] for index in indices]
                inputs["token_type_ids"] = torch.tensor(batch_type_ids, device=device)
            return network(**inputs).logits

        return np.stack(run_batches(sequences, device, forward))


def compute_cached_pair_rows(
    pairs: Sequence[tuple[str, str]],
    namespace: str,
    compute: Callable[[list[tuple[str, str]]], Array],
    *,
    title: str,
) -> Array:
    """Return one float32 row per (text, hypothesis) pair, calling `compute` on uncached pairs."""
    keys = [f"{len(text)} {text}{hypothesis}" for text, hypothesis in pairs]
    pair_by_key = dict(zip(keys, pairs, strict=True))
    return compute_cached_rows(
        keys,
        namespace,
        lambda chunk: compute([pair_by_key[key] for key in chunk]),
        title=title,
        chunk_size=256,
    )


def _find_label_columns(config: dict[str, Any]) -> list[int]:
    """Return the output column of entailment, then that of contradiction or else another label."""
    names = {int(column): name.lower() for column, name in config["id2label"].items()}
    entailment_columns = [column for column, name in names.items() if name.startswith("entail")]
    other_columns = sorted(
        set(names) - set(entailment_columns),
        key=lambda column: not names[column].startswith("contra"),
    )
    return entailment_columns[:1] + other_columns[:1]

"""SSTuning's multiple-choice input format, and the two models that score the options."""

from collections.abc import Sequence
from itertools import accumulate, chain
from string import ascii_uppercase
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer
from torch import nn

from ....encoders.runtime.batching import run_batches
from ....encoders.runtime.cache import compute_cached_rows
from ....encoders.runtime.devices import get_precision
from ....encoders.transformer import TokenInputs, Transformer
from ....finetuning.layer_freezing import Batch, TopLayers
from ....text.doc_utils import remove_surrogates
from ....utils.arrays import Array

CHECKPOINT_OPTION_COUNT = 20
_MAX_OPTION_TOKENS = 24
_INVERSE_TEMPERATURE = 20
_PADDING_LOGIT = -1e4


class Question(NamedTuple):
    """A multiple-choice question: which of `options` matches `text`."""

    options: list[str]
    text: str


class OptionClassifier(Transformer):
    """A released SSTuning checkpoint, whose head outputs one logit per option letter."""

    kind = f"an SSTuning checkpoint, whose head chooses among {CHECKPOINT_OPTION_COUNT} options"

    @classmethod
    def get_network_class(cls, config: Any) -> Any:
        """Return the sequence classification class. Raise ValueError unless it has 20 outputs."""
        from transformers import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING

        if config.num_labels != CHECKPOINT_OPTION_COUNT:
            raise ValueError("it has no such head")
        return MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING[type(config)]

    @classmethod
    def export_config(cls, network: Any, tokenizer: Any) -> dict[str, Any]:
        """Return the base config, plus the padding and separator tokens as `option_marks`."""
        special_tokens = {"option_marks": [tokenizer.pad_token, tokenizer.sep_token]}
        return super().export_config(network, tokenizer) | special_tokens

    def tokenize_questions(self, questions: Sequence[Question], max_tokens: int) -> list[list[int]]:
        """Tokenize questions in the authors' format, with the padding token as unused options.

        max_tokens (int): The maximum number of tokens per text, excluding the options.
        """
        pad_token, separator_token = self.config["option_marks"]
        # Unlike `self.tokenizer`, this copy encodes special tokens in the input as single tokens.
        tokenizer = Tokenizer.from_str(self.tokenizer.to_str())
        max_length = self.max_tokens - len(self.start_token_ids) - len(self.end_token_ids)
        sequences = []
        for options, text in questions:
            padded_options = options + [pad_token] * (CHECKPOINT_OPTION_COUNT - len(options))
            prefix = f"{' '.join(_add_letters(padded_options))} {separator_token}"
            ids = tokenizer.encode(remove_surrogates(prefix), add_special_tokens=False).ids
            ids += self.tokenize([f" {text}"])[0].ids[:max_tokens]
            sequences.append(self.start_token_ids + ids[:max_length] + self.end_token_ids)
        return sequences

    def compute_option_logits(
        self, questions: Sequence[Question], max_tokens: int, device: torch.device
    ) -> Array:
        """Return one logit per option letter, shape (n_questions, 20), using the disk cache."""

        def compute_rows(keys: list[str]) -> list[Array]:
            network = self.get_frozen_network(device)
            sequences = [list(map(int, key.split())) for key in keys]
            return run_batches(sequences, device, lambda ids, _: network(input_ids=ids).logits)

        return compute_cached_rows(
            [" ".join(map(str, ids)) for ids in self.tokenize_questions(questions, max_tokens)],
            f"options 1 {self.fingerprint} {device.type, get_precision(device)}",
            compute_rows,
            title="Choosing",
            chunk_size=256,
        )


def build_matcher_inputs(
    model: Transformer, questions: Sequence[Question], max_tokens: int
) -> TokenInputs:
    """Tokenize questions for an `OptionMatcher`.

    The positions are the segment boundaries: the start of each option, and the start and the end
    of the text.

    max_tokens (int): The maximum number of tokens per text, excluding the options.
    """
    inputs = TokenInputs([], [])
    # The options and the text each get half of the model's length.
    half_length = (
        model.max_tokens - len(model.start_token_ids) - 2 * len(model.end_token_ids)
    ) // 2
    for options, text in questions:
        *option_encodings, text_encoding = model.tokenize(
            [f" {segment}" for segment in (*_add_letters(options), text)]
        )
        max_option_tokens = min(_MAX_OPTION_TOKENS, half_length // len(options))
        segments = [
            model.start_token_ids,
            *(encoding.ids[:max_option_tokens] for encoding in option_encodings),
            model.end_token_ids + text_encoding.ids[: min(max_tokens, half_length)],
        ]
        inputs.sequences.append([*chain(*segments), *model.end_token_ids])
        inputs.positions.append(list(accumulate(map(len, segments))))
    return inputs


class OptionMatcher(nn.Module):
    """Score each option by the cosine between its mean hidden state and that of the text.

    The paper's head, with one logit per letter, needs millions of examples to learn the letters.
    """

    def __init__(self, top_layers: TopLayers, max_options: int) -> None:
        super().__init__()
        self.top_layers = top_layers
        self.max_options = max_options

    def forward(self, batch: Batch) -> torch.Tensor:
        """Map a batch from `build_matcher_inputs` to logits, shape (n_questions, max_options)."""
        device = batch.positions.device
        token_positions = torch.arange(batch.attention_mask.shape[1], device=device)[None]
        states = self.top_layers.compute_position_logits(batch, token_positions).float()
        starts = batch.positions[:, :-1, None]
        ends = batch.positions[:, 1:, None]
        segment_mask = (starts <= token_positions) & (token_positions < ends)
        segment_vectors = nn.functional.normalize((segment_mask.float() @ states).float(), dim=2)
        option_counts = (batch.position_weights > 0).sum(dim=1, keepdim=True) - 2
        text_vectors = torch.take_along_dim(segment_vectors, option_counts[..., None], dim=1)
        logits = _INVERSE_TEMPERATURE * (segment_vectors * text_vectors).sum(dim=2)[:, :-1]
        logits = nn.functional.pad(logits, (0, self.max_options - logits.shape[1]))
        is_padding = torch.arange(self.max_options, device=device) >= option_counts
        return logits.masked_fill(is_padding, _PADDING_LOGIT)


def _add_letters(options: Sequence[str]) -> list[str]:
    """Prefix the options with "(A) ", "(B) " and so on."""
    return [
        f"({letter}) {option}" for letter, option in zip(ascii_uppercase, options, strict=False)
    ]

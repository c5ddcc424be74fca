"""A cross-encoder, which encodes two texts as one sequence and outputs a relevance score."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import nn

from ....encoders.transformer import TokenInputs, Transformer


class CrossEncoder(Transformer):
    """A BERT checkpoint with a sequence classification head of one output."""

    kind = "a BERT cross-encoder, with its trained head"

    @classmethod
    def get_network_class(cls, config: Any) -> Any:
        """Return `BertForSequenceClassification`. Raise ValueError unless `config` fits it.

        `config` must describe a BERT model with exactly one output.
        """
        from transformers import BertForSequenceClassification

        if config.model_type != "bert" or config.num_labels != 1:
            raise ValueError("it is not a BERT model with one output per pair")
        return BertForSequenceClassification

    def build(self, precision: torch.dtype = torch.float32) -> Any:
        """Build the network, with a hook that derives `token_type_ids` from the token IDs."""
        network = super().build(precision)
        hook = partial(_add_token_type_ids, self.end_token_ids[0])
        network.base_model.embeddings.register_forward_pre_hook(hook, with_kwargs=True)
        return network

    def tokenize_pairs(
        self, pairs: Sequence[tuple[str, str]], max_tokens: int, group_size: int
    ) -> TokenInputs:
        """Tokenize each pair as `[CLS] first [SEP] second [SEP]`.

        max_tokens (int): The maximum number of tokens of each of the two texts.
        group_size (int): The number of consecutive pairs whose scores form one row of logits.
        """
        start_ids = self.start_token_ids
        end_ids = self.end_token_ids
        max_length = min(max_tokens, (self.max_tokens - len(start_ids)) // 2 - len(end_ids))
        firsts, seconds = map(self.tokenize, zip(*pairs, strict=True))
        sequences = [
            start_ids + first.ids[:max_length] + end_ids + second.ids[:max_length] + end_ids
            for first, second in zip(firsts, seconds, strict=True)
        ]
        return TokenInputs(sequences, [[0]] * len(sequences), group_size)


def build_pair_head(network: Any) -> nn.Sequential:
    """Return the checkpoint's pooler and classifier, which map the [CLS] state to a score."""
    return nn.Sequential(network.base_model.pooler.dense, nn.Tanh(), network.classifier)


def _add_token_type_ids(
    separator_id: int, _module: nn.Module, args: tuple, kwargs: dict
) -> tuple[tuple, dict]:
    """Set `token_type_ids` to 0 up to and including the first separator, and to 1 after it."""
    is_separator = ((args[0] if args else kwargs["input_ids"]) == separator_id).long()
    token_type_ids = (is_separator.cumsum(dim=1) - is_separator).clamp(max=1)
    return args, kwargs | {"token_type_ids": token_type_ids}

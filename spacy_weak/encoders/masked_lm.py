"""Cloze prompting: scoring each label's verbalizer words at a pattern's mask."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from ..errors import InputError
from ..pairs import split_pair
from ..utils.arrays import Array
from .cloze_templates import MASK, PAIR, TEXT, Verbalizer, split_pattern
from .runtime.batching import run_batches
from .runtime.cache import compute_cached_rows
from .runtime.devices import get_precision
from .transformer import TokenInputs, Transformer

ENGLISH_MASKED_LM = "FacebookAI/roberta-base"
MULTILINGUAL_MASKED_LM = "FacebookAI/xlm-roberta-base"
# The weight of a word's non-initial subwords. They cannot fill a mask, but they distinguish
# words with the same first subword.
_CONTINUATION_WEIGHT = 0.2


def get_default_masked_lm(lang: str) -> str:
    """Return the default masked LM's name: English for "en", otherwise multilingual."""
    return ENGLISH_MASKED_LM if lang == "en" else MULTILINGUAL_MASKED_LM


def truncate_middle(ids: list[int], max_length: int) -> list[int]:
    """Remove tokens from the middle of `ids`, leaving at most `max_length`.

    Two thirds are taken from the end, because a text's conclusion tends to come last.
    """
    if len(ids) <= max_length:
        return ids
    head_length = max_length // 3
    return ids[:head_length] + ids[len(ids) - max_length + head_length :]


class MaskedLanguageModel(Transformer):
    """A masked language model, or an ELECTRA replaced-token discriminator, with its head."""

    kind = "a masked language model or an ELECTRA discriminator, with its trained head"

    @classmethod
    def get_network_class(cls, config: Any) -> Any:
        """Return the masked LM or discriminator class for `config`, or raise a ValueError."""
        from transformers import MODEL_FOR_MASKED_LM_MAPPING, ElectraForPreTraining

        if _is_discriminator(config.to_dict()):
            return ElectraForPreTraining
        if config.is_encoder_decoder or type(config) not in MODEL_FOR_MASKED_LM_MAPPING:
            raise ValueError(f"it is a {config.model_type} model")
        return MODEL_FOR_MASKED_LM_MAPPING[type(config)]

    @classmethod
    def export_config(cls, network: Any, tokenizer: Any) -> dict[str, Any]:
        """Return the config to save. For a masked LM, add the mask token ID and decoder keys."""
        config = super().export_config(network, tokenizer)
        if _is_discriminator(config):
            return config
        if tokenizer.mask_token_id is None:
            raise ValueError("its tokenizer has no mask token")
        decoder = network.get_output_embeddings()
        name = next(name for name, module in network.named_modules() if module is decoder)
        tied_keys = network.all_tied_weights_keys
        keys = [tied_keys.get(key, key) for key in (f"{name}.weight", f"{name}.bias")]
        return config | {"mask_token_id": tokenizer.mask_token_id, "decoder_keys": [name, *keys]}

    @classmethod
    def load_masked(cls, name: str, setting: str) -> Self:
        """Load like `load`, but raise an InputError for an ELECTRA discriminator."""
        model = cls.load(name, setting)
        if model.is_discriminator:
            raise InputError(
                f"Expected `{setting}` to be a masked language model, but {name!r} is a replaced "
                "token discriminator. Choose another, or use it with the promptclass method."
            )
        return model

    @property
    def is_discriminator(self) -> bool:
        """Whether this is ELECTRA's replaced-token discriminator instead of a masked LM."""
        return _is_discriminator(self.config)

    def build(self, precision: torch.dtype = torch.float32) -> Any:
        """Build the network without its vocabulary projection, because few words are scored."""
        network = super().build(precision)
        if not self.is_discriminator:
            network.set_submodule(self.config["decoder_keys"][0], torch.nn.Identity())
        return network

    def fill_pattern(
        self, pattern: str, texts: Sequence[str], max_tokens: int, words: Verbalizer | None = None
    ) -> TokenInputs:
        """Insert each text into `pattern` and tokenize. Truncate the text, never the pattern.

        words (Verbalizer | None): Only for a discriminator, which gets one sequence per text and
            label, with the label's first word instead of the mask.
        RETURNS (TokenInputs): The sequences, and the positions of their masks.
        """
        segments = split_pattern(pattern)
        placeholders = segments[1::2]
        literals = self._tokenize_to_ids([literal.rstrip() for literal in segments[::2]])
        if self.is_discriminator:
            space = _get_leading_space(pattern, MASK)
            fillers = self._tokenize_to_ids([space + synonyms[0] for synonyms in words or ()])
        else:
            fillers = [[self.config["mask_token_id"]]]
        pattern_length = sum(map(len, [self.start_token_ids, *literals, self.end_token_ids]))
        pattern_length += placeholders.count(MASK) * max(map(len, fillers))
        max_tokens = min(max_tokens, self.max_tokens)
        if pattern_length >= max_tokens:
            raise InputError(
                f"Expected a pattern shorter than {max_tokens} tokens, but {pattern!r:.100} has "
                f"{pattern_length}. Shorten it, or raise `max_tokens`."
            )
        inputs = TokenInputs([], [], sequences_per_text=len(fillers))
        for text_ids in self._tokenize_texts(pattern, texts, max_tokens - pattern_length):
            for filler in fillers:
                ids = self.start_token_ids + literals[0]
                mask_positions: list[int] = []
                for placeholder, literal in zip(placeholders, literals[1:], strict=True):
                    if placeholder == MASK:
                        mask_positions += range(len(ids), len(ids) + len(filler))
                    ids += text_ids.get(placeholder, filler) + literal
                inputs.sequences.append(ids + self.end_token_ids)
                inputs.positions.append(mask_positions or [0])
        return inputs

    def _tokenize_texts(
        self, pattern: str, texts: Sequence[str], max_content_tokens: int
    ) -> Iterator[dict[str, list[int]]]:
        """Yield per text a dict from the text placeholders of `pattern` to their token IDs.

        A joined pair has two placeholders. Each dict is truncated to `max_content_tokens` in total.
        """
        pairs = [split_pair(text) if PAIR in pattern else (text, "") for text in texts]

        def tokenize_side(side: int, placeholder: str) -> list[list[int]]:
            space = _get_leading_space(pattern, placeholder)
            return self._tokenize_to_ids([space + " ".join(pair[side].split()) for pair in pairs])

        for first, second in zip(tokenize_side(0, TEXT), tokenize_side(1, PAIR), strict=True):
            max_pair_tokens = max(max_content_tokens // 2, max_content_tokens - len(first))
            pair_ids = truncate_middle(second, max_pair_tokens)
            yield {TEXT: truncate_middle(first, max_content_tokens - len(pair_ids)), PAIR: pair_ids}

    def _tokenize_to_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's token IDs, without special tokens."""
        return [encoding.ids for encoding in self.tokenize(texts)]

    def build_verbalizer_layer(self, pattern: str, words: Verbalizer) -> tuple[Array, Array]:
        """Build a linear layer from a mask's hidden state to one logit per label.

        RETURNS (tuple[Array, Array]): The (label_count, hidden_size) weights and the
            (label_count,) bias, which are weighted means of the decoder's rows for `words`.
        """
        decoder_weights, decoder_bias = self.decoder
        token_weights = np.zeros((len(words), len(decoder_weights)), np.float32)
        space = _get_leading_space(pattern, MASK)
        for row, synonyms in zip(token_weights, words, strict=True):
            for index, encoding in enumerate(self.tokenize([space + word for word in synonyms])):
                starts_word = np.diff(encoding.word_ids, prepend=-1)
                subword_weights = np.where(starts_word, 1, _CONTINUATION_WEIGHT)
                # The first word has the same weight as all others together.
                word_weight = 1 / (len(synonyms) - 1) if index else 1
                total = max(subword_weights.sum(), 1)
                np.add.at(row, encoding.ids, word_weight * subword_weights / total)
            row /= max(float(row.sum()), 1e-6)
        return token_weights @ decoder_weights, token_weights @ decoder_bias

    def encode_masks(
        self, pattern: str, texts: Sequence[str], max_tokens: int, device: torch.device
    ) -> Array:
        """Return the decoder's input at each mask: (text_count, mask_count, hidden_size)."""
        inputs = self.fill_pattern(pattern, texts, max_tokens)
        return np.stack(self._compute_mask_outputs(inputs, device))

    def encode_corpus_masks(
        self, pattern: str, texts: Sequence[str], max_tokens: int, device: torch.device
    ) -> Array:
        """Encode like `encode_masks`, with the disk cache and a progress bar."""
        settings = (pattern, max_tokens, device.type, get_precision(device))
        rows = compute_cached_rows(
            texts,
            f"masks 1 {self.fingerprint} {settings}",
            lambda chunk: self.encode_masks(pattern, chunk, max_tokens, device),
            title="Prompting",
            chunk_size=1024,
        )
        return rows.reshape(len(texts), pattern.count(MASK), -1)

    def compute_label_logits(
        self,
        pattern: str,
        texts: Sequence[str],
        words: Verbalizer,
        max_tokens: int,
        device: torch.device,
    ) -> Array:
        """Return zero-shot (text_count, label_count) logits for a pattern with one mask."""
        if self.is_discriminator:
            inputs = self.fill_pattern(pattern, texts, max_tokens, words)
            replaced_logits = self._compute_mask_outputs(inputs, device)
            return -np.array([logits.mean() for logits in replaced_logits]).reshape(len(texts), -1)
        weights, bias = self.build_verbalizer_layer(pattern, words)
        return self.encode_corpus_masks(pattern, texts, max_tokens, device)[:, 0] @ weights.T + bias

    def _compute_mask_outputs(self, inputs: TokenInputs, device: torch.device) -> list[Array]:
        """Run the network, and return each sequence's outputs at `inputs.positions`."""
        network = self.get_frozen_network(device)

        def forward(ids: torch.Tensor, indices: list[int]) -> list[torch.Tensor]:
            rows = network(input_ids=ids).logits
            return [row[inputs.positions[index]] for row, index in zip(rows, indices, strict=True)]

        return run_batches(inputs.sequences, device, forward)

    @cached_property
    def decoder(self) -> tuple[Array, Array]:
        """The vocabulary projection: (vocab_size, hidden_size) weights and a (vocab_size,) bias."""
        tensors = self.load_weights()
        _, weight_key, bias_key = self.config["decoder_keys"]
        weights = tensors[weight_key].float().numpy()
        return weights, tensors.get(bias_key, torch.zeros(len(weights))).float().numpy()


def _is_discriminator(config: dict[str, Any]) -> bool:
    """Return whether `config` describes ELECTRA's replaced-token discriminator."""
    is_generator = "ElectraForMaskedLM" in (config.get("architectures") or ())
    return config["model_type"] == "electra" and not is_generator


def _get_leading_space(pattern: str, placeholder: str) -> str:
    """Return the space before `placeholder`, if any. Some tokenizers merge it into the word."""
    return " " if f" {placeholder}" in pattern else ""

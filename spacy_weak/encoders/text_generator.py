"""A generative language model: causal or encoder-decoder, plain or tuned for chat."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from spacy.util import minibatch

from ..errors import InputError
from ..utils.arrays import Array
from .runtime.batching import pad_rows
from .runtime.cache import compute_cached
from .runtime.devices import get_precision, get_worker_count, map_in_threads, use_mixed_precision
from .transformer import Transformer

_TEXTS_PER_BATCH = 64
_MESSAGE_PLACEHOLDER = "<the user's message>"
_QUOTES = '"\u201c\u201d'
_COMPLETE_SENTENCES = re.compile(".*[.!?\u3002]")


@dataclass(frozen=True)
class SamplingConfig:
    """Sampling settings. The last field is the minimum number of tokens before a text can end."""

    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float
    min_tokens: int = 1

    @property
    def cache_key(self) -> str:
        """The settings as a part of a cache namespace. Changing this invalidates cached texts."""
        return (
            f"Decoding(max_tokens={self.max_tokens!r}, temperature={self.temperature!r}, "
            f"top_k={self.top_k!r}, top_p={self.top_p!r}, "
            f"repetition_penalty={self.repetition_penalty!r}, least_tokens={self.min_tokens!r})"
        )


class GenerationRequest(NamedTuple):
    """A request to generate one text.

    opener (str): The text's first words.
    prefix (int | None): The index of the tuned prefix to use.
    """

    prompt: str
    opener: str = ""
    prefix: int | None = None


class GeneratedText(NamedTuple):
    """A generated text, which is empty if unusable, and its tokens' mean log-probability."""

    text: str
    likelihood: float


@dataclass(frozen=True)
class Prefixes:
    """Tuned prefixes: prompts of one length, with key-value states for all but the last token.

    ids (torch.Tensor): Token ids of shape (prefix_count, length).
    states (torch.Tensor): Shape (prefix_count, layer_count, 2, head_count, length - 1, head_size).
    precede_prompts (bool): Whether a request's prompt follows its prefix, or is replaced by it.
    """

    ids: torch.Tensor
    states: torch.Tensor
    precede_prompts: bool = False

    def build_cache_kwargs(self, network: Any, indices: Any) -> dict[str, Any]:
        """Return `network`'s keyword argument for the key-value cache of selected tuned prefixes.

        `indices` selects one prefix-tuning prefix per sequence of the batch.
        """
        from peft.import_utils import get_transformers_cache_name
        from transformers import DynamicCache

        cache = DynamicCache()
        for layer_index, states in enumerate(self.states[indices].to(network.dtype).unbind(1)):
            cache.update(*states.unbind(1), layer_index)
        return {get_transformers_cache_name(): cache}


class TextGenerator(Transformer):
    """A causal or encoder-decoder language model, with seeded and cached sampling."""

    kind = "a language model that writes text, such as openai-community/gpt2"
    optional_files = (*Transformer.optional_files, "generation_config.json", "chat_template.jinja")

    @classmethod
    def get_network_class(cls, config: Any) -> Any:
        """Return the causal or encoder-decoder LM class for `config`, or raise a ValueError."""
        from transformers import (
            MODEL_FOR_CAUSAL_LM_MAPPING,
            MODEL_FOR_MASKED_LM_MAPPING,
            MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING,
        )

        if config.is_encoder_decoder:
            return MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING[type(config)]
        is_masked_lm = type(config) in MODEL_FOR_MASKED_LM_MAPPING
        if is_masked_lm or type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
            raise ValueError(f"it is a {config.model_type} model")
        return MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]

    @classmethod
    def export_config(cls, network: Any, tokenizer: Any) -> dict[str, Any]:
        """Return the config to save, with the end token IDs and any chat template's tokens."""
        eos_ids = np.hstack([network.generation_config.eos_token_id, tokenizer.eos_token_id])
        end_tokens = [int(token_id) for token_id in eos_ids if token_id is not None]
        if not end_tokens:
            raise ValueError("it has no end-of-sequence token")
        config = super().export_config(network, tokenizer) | {"end_tokens": end_tokens}
        if tokenizer.chat_template:
            messages = [{"role": "user", "content": _MESSAGE_PLACEHOLDER}]
            chat = tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=False
            )
            affixes = chat.split(_MESSAGE_PLACEHOLDER)
            config["chat"] = tokenizer(affixes, add_special_tokens=False)["input_ids"]
        return config

    @property
    def is_causal(self) -> bool:
        """Whether the model is decoder-only, as opposed to an encoder-decoder."""
        return not self.config.get("is_encoder_decoder")

    @property
    def continues_prompt(self) -> bool:
        """Whether the model continues a prompt, instead of replying to it."""
        return self.is_causal and "chat" not in self.config

    @property
    def end_token(self) -> int:
        """The ID of the first end-of-sequence token."""
        return self.config["end_tokens"][0]

    def get_stop_characters(self, prompt: str) -> str:
        """Return the characters that end a generated text.

        These are a newline and, if the model continues a `prompt` that ends in a quote, quotes.
        """
        return _QUOTES + "\n" if self.continues_prompt and prompt[-1] in _QUOTES else "\n"

    def get_separator(self, prompt: str) -> str:
        """Return the string to put between `prompt` and the generated text.

        It is a space if the model continues a `prompt` that ends in no quote or newline, else "".
        """
        return " " if self.continues_prompt and prompt[-1] not in _QUOTES + "\n" else ""

    def tokenize_prompt(self, prompt: str, opener: str, reserved_tokens: int) -> list[int]:
        """Tokenize `prompt`, within the chat template if there is one, followed by `opener`.

        Raise an InputError if the model's context cannot also hold `reserved_tokens` tokens of
        generated text.
        """
        default_affixes = (self.start_token_ids, [] if self.is_causal else self.end_token_ids)
        ids_before, ids_after = self.config.get("chat", default_affixes)
        prompt_tokens, opener_tokens = self.tokenize(
            [prompt, opener and self.get_separator(prompt) + opener]
        )
        ids = ids_before + prompt_tokens.ids + ids_after + opener_tokens.ids
        if len(ids) + reserved_tokens > self.max_tokens:
            raise InputError(
                f"Expected {reserved_tokens} free tokens in the generator's context of "
                f"{self.max_tokens}, but the prompt {prompt!r:.100} has {len(ids)}. "
                "Shorten it, or lower `text_tokens`."
            )
        return ids

    def generate_texts(
        self,
        requests: Sequence[GenerationRequest],
        decoding: SamplingConfig,
        seed: int,
        device: torch.device,
        prefixes: Prefixes | None = None,
    ) -> list[GeneratedText]:
        """Generate one text per request, with the disk cache.

        Each repetition of a request is sampled independently, and the result does not depend on
        the other requests.
        """
        occurrence_counts = Counter[GenerationRequest]()
        request_by_key = {}
        for request in requests:
            occurrence_counts[request] += 1
            key = json.dumps(
                [seed, occurrence_counts[request], request.prompt, request.opener, request.prefix]
            )
            # An encoder-decoder model cannot continue from words in its prompt.
            request_by_key[key] = request if self.is_causal else request._replace(opener="")

        def generate_batch(keys: list[str]) -> list[GeneratedText]:
            uniforms = np.array([_draw_uniforms(key, decoding.max_tokens) for key in keys])
            batch = [request_by_key[key] for key in keys]
            return self._generate_batch(batch, uniforms, decoding, device, prefixes)

        def generate_chunk(keys: list[str]) -> list[bytes]:
            """Generate the texts for `keys`, and return each as a JSON cache entry."""
            # Build the network before the threads share it.
            self.get_frozen_network(device)
            batches = map_in_threads(
                generate_batch, list(minibatch(keys, _TEXTS_PER_BATCH)), device
            )
            return [
                json.dumps([result.text, result.likelihood]).encode()
                for batch in batches
                for result in batch
            ]

        entries = compute_cached(
            list(request_by_key),
            self._get_cache_namespace(decoding, device, prefixes),
            generate_chunk,
            title="Writing",
            chunk_size=_TEXTS_PER_BATCH * get_worker_count(device),
        )
        return [GeneratedText(*json.loads(entry)) for entry in entries]

    def _get_cache_namespace(
        self, decoding: SamplingConfig, device: torch.device, prefixes: Prefixes | None
    ) -> str:
        """Identify the model, `decoding`, tuned `prefixes` and device type for the disk cache."""
        prefix_hash = None
        if prefixes is not None:
            prefix_hash = hashlib.sha256(prefixes.states.cpu().numpy().tobytes()).hexdigest()
        return (
            f"written 1 {self.fingerprint} "
            f"({decoding.cache_key}, {prefix_hash!r}, {device.type!r}, {get_precision(device)!r})"
        )

    def _generate_batch(
        self,
        requests: list[GenerationRequest],
        uniforms: Array,
        decoding: SamplingConfig,
        device: torch.device,
        prefixes: Prefixes | None,
    ) -> list[GeneratedText]:
        """Sample one text per request, using (request_count, max_tokens) random `uniforms`."""
        inputs = self._build_inputs(requests, decoding, device, prefixes)
        stop_characters = [self.get_stop_characters(request.prompt) for request in requests]
        stop_mask = torch.stack([self._stop_masks[characters] for characters in stop_characters])
        sampler = _Sampler(
            decoding,
            torch.tensor(uniforms).float().to(device),
            stop_mask.to(device),
            self.end_token,
        )
        network = self.get_frozen_network(device)
        with torch.inference_mode(), use_mixed_precision(device):
            network.generate(
                **inputs,
                logits_processor=[sampler],
                do_sample=False,
                max_new_tokens=decoding.max_tokens,
                eos_token_id=self.end_token,
                pad_token_id=self.end_token,
            )
        token_ids = torch.stack(sampler.tokens, dim=1).tolist()
        likelihoods = (sampler.log_probability_sums / sampler.token_counts).tolist()
        has_ended = sampler.has_ended.tolist()
        results = []
        for row, request in enumerate(requests):
            opener_ids = self.tokenize([request.opener])[0].ids
            text = self.tokenizer.decode(opener_ids + token_ids[row])
            text = _trim_generated_text(text, stop_characters[row], has_ended[row])
            results.append(GeneratedText(text, likelihoods[row]))
        return results

    def _build_inputs(
        self,
        requests: list[GenerationRequest],
        decoding: SamplingConfig,
        device: torch.device,
        prefixes: Prefixes | None,
    ) -> dict[str, Any]:
        """Return the inputs for `generate`: left-padded prompts, after any tuned prefixes."""
        prompts = [
            self.tokenize_prompt(request.prompt, request.opener, decoding.max_tokens)
            for request in requests
        ]
        if prefixes is None:
            ids, attention_mask = _pad_left(prompts, device)
            return {"input_ids": ids, "attention_mask": attention_mask}
        indices = [request.prefix for request in requests]
        # A prefix's last token has no cached state, so it starts the prompt.
        prompts = [
            [last_id, *prompt] if prefixes.precede_prompts else [last_id]
            for last_id, prompt in zip(prefixes.ids[indices, -1].tolist(), prompts, strict=True)
        ]
        ids, attention_mask = _pad_left(prompts, device)
        prefix_ids = prefixes.ids[indices, :-1]
        return {
            "input_ids": torch.hstack([prefix_ids, ids]),
            "attention_mask": torch.hstack([torch.ones_like(prefix_ids), attention_mask]),
            **prefixes.build_cache_kwargs(self.get_frozen_network(device), indices),
        }

    @cached_property
    def _stop_masks(self) -> dict[str, torch.Tensor]:
        """Per set of stop characters, a (vocab_size,) mask of the tokens that end a text."""
        token_ids = range(self.config["vocab_size"])
        token_texts = self.tokenizer.decode_batch([[token_id] for token_id in token_ids])
        masks = {}
        for characters in ("\n", _QUOTES + "\n"):
            masks[characters] = torch.tensor(
                [any(character in text for character in characters) for text in token_texts]
            )
            masks[characters][self.config["end_tokens"]] = True
        return masks


class _Sampler:
    """A logits processor for top-k and nucleus sampling, with separate random numbers per text.

    transformers would draw from one global state, and sort the whole vocabulary at every step.
    uniforms (torch.Tensor): Random numbers in [0, 1), of shape (text_count, max_tokens).
    stop_mask (torch.Tensor): The tokens that end each text, of shape (text_count, vocab_size).
    """

    def __init__(
        self,
        decoding: SamplingConfig,
        uniforms: torch.Tensor,
        stop_mask: torch.Tensor,
        end_token: int,
    ) -> None:
        self.decoding = decoding
        self.uniforms = uniforms
        self.stop_mask = stop_mask
        self.end_token = end_token
        self.tokens: list[torch.Tensor] = []
        self.log_probability_sums = uniforms.new_zeros(len(uniforms))
        self.token_counts = uniforms.new_zeros(len(uniforms))
        self.has_ended = uniforms.new_zeros(len(uniforms), dtype=torch.bool)

    def __call__(self, _: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """Sample the next tokens, and return one-hot scores so that greedy search selects them."""
        tokens = self._sample_tokens(logits).masked_fill(self.has_ended[:, None], self.end_token)
        log_probabilities = logits.gather(1, tokens)[:, 0] - logits.logsumexp(dim=1)
        self.log_probability_sums += log_probabilities * ~self.has_ended
        self.token_counts += ~self.has_ended
        self.has_ended |= self.stop_mask.gather(1, tokens)[:, 0]
        self.tokens.append(tokens[:, 0])
        tokens = tokens.masked_fill(self.has_ended[:, None], self.end_token)
        return torch.zeros_like(logits).scatter_(1, tokens, 1)

    def _sample_tokens(self, logits: torch.Tensor) -> torch.Tensor:
        """Sample (text_count, 1) token ids from (text_count, vocab_size) logits."""
        from transformers import RepetitionPenaltyLogitsProcessor

        decoding = self.decoding
        step = len(self.tokens)
        if step < decoding.min_tokens:
            logits = logits.masked_fill(self.stop_mask, -torch.inf)
        if step and decoding.repetition_penalty != 1:
            penalize = RepetitionPenaltyLogitsProcessor(float(decoding.repetition_penalty))
            logits = penalize(torch.stack(self.tokens, dim=1), logits)
        top_logits, top_tokens = logits.topk(min(decoding.top_k, logits.shape[1]))
        probabilities = (top_logits / decoding.temperature).softmax(dim=1)
        nucleus_mask = probabilities.cumsum(dim=1) - probabilities < decoding.top_p
        cumulative = (probabilities * nucleus_mask).cumsum(dim=1)
        ranks = torch.searchsorted(cumulative, self.uniforms[:, step, None] * cumulative[:, -1:])
        return top_tokens.gather(1, ranks)


def _pad_left(
    sequences: list[list[int]], device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return left-padded ids and their attention mask, both (sequence_count, max_length)."""
    ids = pad_rows([np.array(sequence[::-1]) for sequence in sequences])
    attention_mask = pad_rows([np.ones(len(sequence), int) for sequence in sequences])
    return (
        torch.tensor(ids, device=device).flip(1),
        torch.tensor(attention_mask, device=device).flip(1),
    )


def _draw_uniforms(key: str, count: int) -> Array:
    """Return `count` random numbers in [0, 1), seeded by `key`."""
    return np.random.default_rng(list(hashlib.sha256(key.encode()).digest())).random(count)


def _trim_generated_text(text: str, stop_characters: str, has_ended: bool) -> str:
    """Truncate `text` at its first stop character, and normalize its whitespace and quotes.

    has_ended (bool): False if generation reached the token limit. Then drop an incomplete sentence.
    """
    text = re.split(f"[{stop_characters}]", text)[0]
    if not has_ended:
        text = match[0] if (match := _COMPLETE_SENTENCES.match(text)) else ""
    return " ".join(text.split()).strip(_QUOTES)

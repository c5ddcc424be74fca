"""Loading, serialization and inference for a frozen transformer."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch

from ..errors import InputError, format_error
from ..inference.onnx_encoder import OnnxEncoder, Pool, Step
from ..inference.subword_tokenizer import SubwordTokenizer
from ..utils.arrays import Array
from .checkpoint import DOWNLOAD_HINT, Checkpoint
from .runtime.batching import run_batches
from .runtime.devices import get_precision, get_worker_count, limit_threads
from .runtime.onnx_conversion import PROBES, can_convert, get_exit_layers, has_onnx_runtime, to_onnx

# These settings can name a repository of kernels, which transformers would fetch and run.
_KERNEL_SETTINGS = ("attn_implementation", "experts_implementation")
_LOADING_OPTIONS = {
    "output_loading_info": True,
    "use_kernels": False,
    **dict.fromkeys(_KERNEL_SETTINGS),
}


class Transformer(SubwordTokenizer):
    """An encoder and its tokenizer, stored in serialized form. The network is built on demand.

    config (str): The transformers config, as JSON.
    tokenizer (str): The fast tokenizer, as JSON.
    weights (bytes): The weights, in the safetensors format.
    max_tokens (int): The maximum sequence length, including special tokens.
    source (dict | None): `Checkpoint.source`, for licence notices. Older pipelines have none.
    """

    # The expected type of checkpoint, for error messages.
    kind = "a transformers encoder"
    # transformers ignores the absence of these files, which would hide an incomplete download.
    optional_files: tuple[str, ...] = ("tokenizer_config.json", "tokenizer.json")

    def __init__(
        self,
        config: str,
        tokenizer: str,
        weights: bytes,
        max_tokens: int,
        source: dict[str, Any] | None = None,
    ) -> None:
        self.source = source
        self._config_json = config
        self._tokenizer_json = tokenizer
        self._weight_bytes = weights
        self.max_tokens = max_tokens
        self.config: dict[str, Any] = remove_kernel_settings(json.loads(config))
        self.hidden_size: int = self.config["hidden_size"]
        super().__init__(tokenizer)
        self._network: tuple[torch.device, Any] | None = None

    @classmethod
    def get_network_class(cls, config: Any) -> Any:
        """Return the transformers class for `config`, or raise a ValueError if unsupported."""
        from transformers import MODEL_MAPPING

        if config.is_encoder_decoder:
            raise ValueError("it is an encoder-decoder model")
        classes = MODEL_MAPPING[type(config)]
        return classes[0] if isinstance(classes, tuple) else classes

    @classmethod
    def export_config(cls, network: Any, tokenizer: Any) -> dict[str, Any]:
        """Return the config to save, without the checkpoint's path."""
        config = network.config.to_dict() | {"hidden_size": network.config.hidden_size}
        config.pop("_name_or_path", None)
        return config

    @classmethod
    def load(cls, name: str, setting: str = "encoder") -> Self:
        """Load a checkpoint without running any code that it contains.

        name (str): A hub model's name or a directory's path.
        setting (str): The config key to mention in errors.
        """
        limit_threads()
        try:
            checkpoint = Checkpoint.find(name)
            network, tokenizer, missing_keys = cls._load_pretrained(checkpoint)
            tokenizer_json = tokenizer.backend_tokenizer.to_str()
            config = cls.export_config(network, tokenizer)
        except InputError:
            raise
        except Exception as error:
            if Path(name).is_dir():
                source_type, advice = "directory", ""
            else:
                source_type, advice = "hub model or directory", f" {DOWNLOAD_HINT}"
            raise InputError(
                f"Expected {cls.kind}, but could not load the {source_type} {name!r}: "
                f"{format_error(error)}.\nCheck the `{setting}` setting.{advice}"
            ) from error
        position_count = getattr(network.config, "max_position_embeddings", 514)
        max_tokens = tokenizer.model_max_length
        if max_tokens > position_count:
            # RoBERTa reserves two positions for padding.
            max_tokens = position_count - 2
        return cls(
            config=json.dumps(config, sort_keys=True),
            tokenizer=tokenizer_json,
            weights=_serialize_weights(network, missing_keys),
            max_tokens=max_tokens,
            source=checkpoint.source,
        )

    @classmethod
    def _load_pretrained(cls, checkpoint: Checkpoint) -> tuple[Any, Any, set[str]]:
        """Return the network, the tokenizer, and the names of weights that `checkpoint` lacks.

        Raise a ValueError if a weight outside the pooler is missing.
        """
        from transformers import AutoConfig

        with _silence_transformers():
            config = AutoConfig.from_pretrained(checkpoint.directory, trust_remote_code=False)
            from_pretrained = cls.get_network_class(config).from_pretrained
            for filename in cls.optional_files:
                checkpoint.get_file_path(filename)
            network, loading_info = checkpoint.load(partial(from_pretrained, **_LOADING_OPTIONS))
            tokenizer = checkpoint.load(_load_tokenizer)
        # transformers initializes missing weights randomly, and only logs that.
        missing_keys = loading_info["missing_keys"]
        if untrained_keys := {key for key in missing_keys if not key.startswith("pooler.")}:
            raise ValueError(f"it has no trained weights for {min(untrained_keys)}")
        return network, tokenizer, missing_keys

    def to_dict(self) -> dict[str, Any]:
        """Serialize the config, tokenizer, weights, token limit and checkpoint source."""
        return {
            "config": self._config_json,
            "tokenizer": self._tokenizer_json,
            "weights": self._weight_bytes,
            "max_tokens": self.max_tokens,
            "source": self.source,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Restore a transformer from the result of `to_dict`, in which "source" is optional."""
        return cls(
            config=data["config"],
            tokenizer=data["tokenizer"],
            weights=data["weights"],
            max_tokens=data["max_tokens"],
            source=data.get("source"),
        )

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[Any, ...]]:
        return self.from_dict, (self.to_dict(),)

    def tokenize(self, texts: Sequence[str]) -> list[Any]:
        """Apply the thread limits, and return one `Encoding` per text, without special tokens."""
        limit_threads()
        return super().tokenize(texts)

    def load_weights(self) -> dict[str, torch.Tensor]:
        """Deserialize all weights into new tensors."""
        return safetensors.torch.load(self._weight_bytes)

    def get_weight(self, name: str) -> torch.Tensor:
        """Return the weight tensor `name`. Each call deserializes all weights."""
        return self.load_weights()[name]

    def with_config(self, **settings: Any) -> Self:
        """Return a copy in which `settings` override the config."""
        return self.from_dict(self.to_dict() | {"config": json.dumps(self.config | settings)})

    def with_weights(self, new_weights: dict[str, torch.Tensor]) -> Self:
        """Return a copy in which `new_weights` replace the weights of the same names."""
        weights = self.load_weights()
        weights |= {key: value.detach().cpu() for key, value in new_weights.items()}
        return self.from_dict(self.to_dict() | {"weights": safetensors.torch.save(weights)})

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the model's content, independent of its name. It is a part of cache keys."""
        digest = hashlib.sha256(self._config_json.encode())
        digest.update(self._tokenizer_json.encode())
        digest.update(self._weight_bytes)
        digest.update(str(self.max_tokens).encode())
        return digest.hexdigest()

    def tokenize_for_classification(self, texts: Sequence[str], max_tokens: int) -> TokenInputs:
        """Tokenize and truncate `texts`, with the first ([CLS]) token as the output position."""
        special_token_count = len(self.start_token_ids) + len(self.end_token_ids)
        max_content_tokens = min(max_tokens, self.max_tokens) - special_token_count
        sequences = [
            self.start_token_ids + encoding.ids[:max_content_tokens] + self.end_token_ids
            for encoding in self.tokenize(texts)
        ]
        return TokenInputs(sequences, [[0]] * len(sequences))

    def compute_hidden_states(
        self,
        windows: Sequence[list[int]],
        device: torch.device,
        reduce: Callable[[torch.Tensor], torch.Tensor] = lambda states: states,
    ) -> list[Array]:
        """Return each window's last hidden states, of shape (token_count, hidden_size).

        windows (Sequence[list[int]]): Token ids, without the special tokens.
        reduce (Callable): A function to apply to each batch of states, such as pooling.
        """
        network = self.get_frozen_network(device)
        return run_batches(
            [self.start_token_ids + window + self.end_token_ids for window in windows],
            device,
            lambda ids, _: reduce(network(input_ids=ids).last_hidden_state.float()),
        )

    @property
    def exits(self) -> list[int]:
        """The layer numbers of the early exits. Empty if the model has no ONNX conversion."""
        return get_exit_layers(self.config)

    def start_encoding(
        self, sequences: Sequence[list[int]], pool: Pool, device: torch.device
    ) -> Step:
        """Return a function that encodes selected `sequences` up to the next early exit per call.

        This is `OnnxEncoder.start_encoding` for any device. It returns only pooled vectors,
        because the int8 error of single token states is too large.
        """
        if self._uses_onnx(device):
            return self._onnx_encoder.start_encoding(sequences, pool, get_worker_count(device))
        network, exits = self.get_frozen_network(device), self.exits

        def forward(ids: torch.Tensor, _: object) -> torch.Tensor:
            outputs = network(input_ids=ids, output_hidden_states=bool(exits))
            exit_vectors = [
                outputs.hidden_states[layer].float().mean(dim=1).cpu() for layer in exits
            ]
            final_vectors = pool(outputs.last_hidden_state.float().cpu().numpy())
            return torch.hstack([*exit_vectors, torch.from_numpy(final_vectors)])

        rows = np.stack(run_batches(sequences, device, forward))
        boundaries = self.hidden_size * np.arange(1, len(exits) + 1)
        vectors_by_depth = iter(np.split(rows, boundaries, axis=1))
        return lambda indices: next(vectors_by_depth)[indices]

    def get_arithmetic_id(self, device: torch.device) -> str:
        """Name the numeric backend for a cache key: "onnx", or the device type and precision."""
        return "onnx" if self._uses_onnx(device) else f"{device.type} {get_precision(device)}"

    def to_onnx(self) -> tuple[list[bytes], OnnxEncoder]:
        """Return the serialized ONNX graphs, and an encoder that runs them."""
        limit_threads()
        weights = {key: value.float().numpy() for key, value in self.load_weights().items()}
        probes = self.tokenize_for_classification(PROBES, self.max_tokens).sequences
        return to_onnx(self.config, weights, probes)

    def _uses_onnx(self, device: torch.device) -> bool:
        """Return whether ONNX Runtime is installed, `device` is a CPU and the model converts."""
        return device.type == "cpu" and can_convert(self.config) and has_onnx_runtime()

    @cached_property
    def _onnx_encoder(self) -> OnnxEncoder:
        """The encoder that runs this transformer in ONNX Runtime, converted on first access."""
        return self.to_onnx()[1]

    def get_frozen_network(self, device: torch.device) -> Any:
        """Return the inference network on `device`, and keep it for the next call."""
        if self._network is None or self._network[0] != device:
            self._network = device, self.build_frozen_network(device)
        return self._network[1]

    def build_frozen_network(self, device: torch.device) -> Any:
        """Build an inference network. Off the CPU, it keeps float32 weights for autocast."""
        precision = get_precision(device) if device.type == "cpu" else torch.float32
        return self.build(precision).to(device)

    def build(self, precision: torch.dtype = torch.float32) -> Any:
        """Build a new network on the CPU, in evaluation mode."""
        from transformers import AutoConfig

        limit_threads()
        config = AutoConfig.for_model(**self.config)
        weights = self.load_weights()
        with _silence_transformers():
            network_class = self.get_network_class(config)
            network = network_class.from_pretrained(
                None, config=config, state_dict=weights, dtype=precision, use_kernels=False
            )
        return network.eval()


@dataclass(frozen=True)
class TokenInputs:
    """Tokenized inputs for a network.

    sequences (list[list[int]]): Token ids, including special tokens.
    positions (list[list[int]]): Per sequence, the token indices whose outputs are used.
    sequences_per_text (int): The number of consecutive sequences that belong to one text.
    """

    sequences: list[list[int]]
    positions: list[list[int]]
    sequences_per_text: int = 1


def remove_kernel_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Return a model's `config` without its attention and experts implementation settings.

    Their variants with a leading underscore or a suffix are removed too, also in nested configs.
    """
    return {
        key: remove_kernel_settings(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not str(key).lstrip("_").startswith(_KERNEL_SETTINGS)
    }


def _load_tokenizer(name: str, **options: Any) -> Any:
    """Load a tokenizer without remote code. Raise a ValueError if it has only special tokens."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **options)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ValueError("it has no tokenizer")
    return tokenizer


def _serialize_weights(network: Any, missing_keys: set[str]) -> bytes:
    """Serialize the trained weights. Tied weights are saved once, and tied again on loading."""
    skipped_keys = {*missing_keys, *network.all_tied_weights_keys}
    weights = {
        key: value.contiguous()
        for key, value in network.state_dict().items()
        if key not in skipped_keys
    }
    return safetensors.torch.save(weights)


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Hide transformers' loading report, which warns about heads that are never used."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    # This hides the progress bar for loading weights, but not the hub's bar for downloads.
    previous_hook = logging.set_tqdm_hook(
        lambda make_bar, args, kwargs: make_bar(*args, **kwargs | {"disable": True})
    )
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous_hook)
        logging.set_verbosity(verbosity)

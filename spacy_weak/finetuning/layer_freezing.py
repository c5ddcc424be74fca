"""A BERT-style network split into frozen lower layers, which run once, and trainable top layers."""

import copy
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from ..encoders.runtime.batching import pad_rows, run_batches
from ..encoders.runtime.cache import compute_cached
from ..encoders.runtime.devices import get_precision
from ..encoders.transformer import TokenInputs, Transformer
from ..errors import InputError, format_values
from ..utils.arrays import Array

_SUPPORTED_MODEL_TYPES = ("bert", "camembert", "electra", "roberta", "xlm-roberta")
_SEQUENCES_PER_CHUNK = 256


@dataclass(frozen=True)
class Batch:
    """Padded input for `TopLayers`.

    inputs (torch.Tensor): The frozen layers' (sequence_count, length, hidden_size) states, or
        (sequence_count, length) token ids if no layer is frozen.
    attention_mask (torch.Tensor): Shape (sequence_count, length), False for padding.
    positions (torch.Tensor): The (sequence_count, position_count) token indices to classify.
    position_weights (torch.Tensor): Weights that average over `positions`, and are 0 for padding.
    texts (int): The number of texts, each of which can have several sequences.
    """

    inputs: torch.Tensor
    attention_mask: torch.Tensor
    positions: torch.Tensor
    position_weights: torch.Tensor
    texts: int


@dataclass(frozen=True)
class CachedHiddenStates:
    """The input of `TopLayers` for a corpus.

    Per sequence, it has the frozen layers' (length, hidden_size) states, or (length,) token ids if
    no layer is frozen. The other fields are those of `TokenInputs`.
    """

    sequences: list[Array]
    positions: list[list[int]]
    sequences_per_text: int

    def __len__(self) -> int:
        return len(self.sequences) // self.sequences_per_text

    @property
    def lengths(self) -> Array:
        """The (text_count,) token counts, summed over each text's sequences."""
        return np.array(list(map(len, self.sequences))).reshape(len(self), -1).sum(axis=1)

    def get_batch(self, text_indices: Any, device: torch.device) -> Batch:
        """Pad the sequences of the texts at `text_indices`, and move them to `device`."""
        sequence_indices = [
            text_index * self.sequences_per_text + offset
            for text_index in text_indices
            for offset in range(self.sequences_per_text)
        ]
        inputs = [self.sequences[index] for index in sequence_indices]
        positions = [np.array(self.positions[index]) for index in sequence_indices]

        def to_tensor(rows: list[Array]) -> torch.Tensor:
            return torch.from_numpy(pad_rows(rows)).to(device)

        return Batch(
            inputs=to_tensor(inputs),
            attention_mask=to_tensor([np.ones(len(row), bool) for row in inputs]),
            positions=to_tensor(positions),
            position_weights=to_tensor(
                [np.full(len(row), 1 / len(row), np.float32) for row in positions]
            ),
            texts=len(text_indices),
        )


class TopLayers(nn.Module):
    """The trainable transformer layers and a head.

    The first argument is the embedding layer, or None if lower layers are frozen. The buffer
    `offset` is added to the logits, so that a caller can calibrate them.
    """

    def __init__(self, entry: nn.Module | None, layers: nn.ModuleList, head: nn.Module) -> None:
        super().__init__()
        self.embeddings = entry
        self.layers = layers
        self.head = head
        self.register_buffer("offset", torch.zeros(1))

    def forward(self, batch: Batch) -> torch.Tensor:
        """Return (text_count, sequences_per_text * output_size) logits, averaged over positions."""
        weights = batch.position_weights
        logits = self.compute_position_logits(batch).float().reshape(*weights.shape, -1)
        return (logits * weights[..., None]).sum(dim=1).reshape(batch.texts, -1) + self.offset

    def compute_position_logits(
        self, batch: Batch, positions: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Return the head's output at `positions`, which default to `batch.positions`.

        RETURNS (torch.Tensor): Shape (sequence_count, position_count, output_size).
        """
        states = batch.inputs.float() if self.embeddings is None else self.embeddings(batch.inputs)
        mask = batch.attention_mask[:, None, None, :]
        for layer in self.layers[:-1]:
            states = layer(states, mask)
        last_layer = self.layers[-1]
        attention_output = last_layer.attention(states, mask)[0]
        # The last feed-forward block is needed only at `positions`.
        positions = batch.positions if positions is None else positions
        selected = torch.take_along_dim(attention_output, positions[..., None], dim=1)
        return self.head(last_layer.feed_forward_chunk(selected))


class SplitNetwork:
    """A transformer whose lower layers are frozen, so that their states can be cached.

    tuned_layers (int | None): The number of trainable top layers. By default, all layers on a GPU
        and `default_cpu_layers` on a CPU.
    """

    def __init__(
        self,
        transformer: Transformer,
        device: torch.device,
        tuned_layers: int | None,
        default_cpu_layers: int,
    ) -> None:
        model_type = transformer.config["model_type"]
        layer_count = transformer.config["num_hidden_layers"]
        if model_type not in _SUPPORTED_MODEL_TYPES:
            raise InputError(
                "Expected a model to fine-tune of one of the types "
                f"{format_values(_SUPPORTED_MODEL_TYPES)}, but got a {model_type!r} model. "
                "Choose another, such as FacebookAI/roberta-base."
            )
        if not tuned_layers:
            tuned_layers = default_cpu_layers if device.type == "cpu" else layer_count
        self.transformer = transformer
        self.device = device
        self.frozen_layer_count = max(0, layer_count - tuned_layers)
        self.network = transformer.build()
        self.network.set_attn_implementation("sdpa")
        self._frozen_network: Any = None

    def build_top_layers(self, head: nn.Module) -> TopLayers:
        """Return a copy of the pretrained top layers and of `head`, on the device."""
        return copy.deepcopy(self._wrap_top_layers(head)).to(self.device)

    def merge_tuned_layers(self, top_layers: TopLayers) -> Transformer:
        """Return a copy of the transformer with the weights of `top_layers`, without their head."""
        name_by_id = {id(weight): name for name, weight in self.network.named_parameters()}
        tuned_weights = dict(top_layers.named_parameters())
        pretrained_weights = self._wrap_top_layers(nn.Identity()).named_parameters()
        return self.transformer.with_weights(
            {name_by_id[id(weight)]: tuned_weights[name] for name, weight in pretrained_weights}
        )

    def _wrap_top_layers(self, head: nn.Module) -> TopLayers:
        """Return the trainable top layers and `head` as a module, without copying any weights."""
        base = self.network.base_model
        embeddings = None
        if not self.frozen_layer_count:
            projection = getattr(base, "embeddings_project", nn.Identity())
            embeddings = nn.Sequential(base.embeddings, projection)
        return TopLayers(embeddings, base.encoder.layer[self.frozen_layer_count :], head)

    def run_frozen_layers(self, inputs: TokenInputs) -> CachedHiddenStates:
        """Return the frozen layers' states for `inputs`, or token ids if no layer is frozen."""
        if self.frozen_layer_count:
            arrays = self._compute_cached_states(inputs.sequences)
        else:
            arrays = [np.array(ids) for ids in inputs.sequences]
        return CachedHiddenStates(arrays, inputs.positions, inputs.sequences_per_text)

    def _compute_cached_states(self, sequences: list[list[int]]) -> list[Array]:
        """Return (length, hidden_size) float16 states, memory-mapped from a temporary file."""
        settings = (self.frozen_layer_count, self.device.type, get_precision(self.device))
        encodings = compute_cached(
            [" ".join(map(str, ids)) for ids in sequences],
            f"lower 1 {self.transformer.fingerprint} {settings}",
            lambda keys: self._compute_state_bytes([list(map(int, key.split())) for key in keys]),
            title="Encoding",
            chunk_size=_SEQUENCES_PER_CHUNK,
        )
        with tempfile.TemporaryFile() as file:
            file.writelines(encodings)
            file.flush()
            states = np.asarray(np.memmap(file, np.float16, "r"))
        boundaries = np.cumsum(list(map(len, sequences)))[:-1]
        return np.split(states.reshape(-1, self.transformer.hidden_size), boundaries)

    def _compute_state_bytes(self, sequences: list[list[int]]) -> list[bytes]:
        """Run the frozen layers, and return each sequence's hidden states as float16 bytes."""
        if self._frozen_network is None:
            network = self.transformer.build_frozen_network(self.device).base_model
            network.encoder.layer = network.encoder.layer[: self.frozen_layer_count]
            self._frozen_network = network
        outputs = run_batches(
            sequences, self.device, lambda ids, _: self._frozen_network(ids).last_hidden_state
        )
        return [states.astype(np.float16).tobytes() for states in outputs]


def build_prompt_head(
    split: SplitNetwork, verbalizer_layer: tuple[Array, Array] | None
) -> nn.Sequential:
    """Return the checkpoint's pretrained head, followed by a linear layer.

    verbalizer_layer (tuple[Array, Array] | None): That layer's (label_count, hidden_size) weights
        and (label_count,) bias. For a discriminator, pass None to negate its "replaced" logit.
    """
    network = split.network
    weights, bias = verbalizer_layer or (np.array([[-1.0]]), np.zeros(1))
    output_layer = nn.utils.skip_init(nn.Linear, weights.shape[1], len(weights))
    output_layer.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(bias)})
    modules = [child for child in network.children() if child is not network.base_model]
    if verbalizer_layer is None:
        # A discriminator's head drops its last axis.
        modules.append(nn.Unflatten(-1, (-1, 1)))
    return nn.Sequential(*modules, output_layer)


def build_classifier_head(hidden_size: int, label_count: int, seed: int) -> nn.Sequential:
    """Return a randomly initialized head for the first token: linear, tanh, linear."""
    with use_seed(seed):
        return nn.Sequential(
            nn.Linear(hidden_size, hidden_size), nn.Tanh(), nn.Linear(hidden_size, label_count)
        )


@contextmanager
def use_seed(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator within the context, and restore its state afterwards."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield

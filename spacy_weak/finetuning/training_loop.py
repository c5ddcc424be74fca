"""The shared fine-tuning loop, and batched prediction with a fine-tuned network."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..encoders.runtime.batching import get_max_batch_tokens, map_by_length
from ..encoders.runtime.devices import (
    get_precision,
    get_worker_count,
    map_in_threads,
    use_mixed_precision,
)
from ..utils.arrays import Array
from ..utils.progress import show_progress

_WARM_UP_FRACTION = 0.1
_WEIGHT_DECAY = 0.01
_MAX_GRADIENT_NORM = 1.0


class BatchSource(Protocol):
    """A corpus in the input format of a network."""

    @property
    def lengths(self) -> Array:
        """The (text_count,) token counts."""

    def get_batch(self, text_indices: Any, device: torch.device, /) -> Any:
        """Return the network's input for the texts at `text_indices`."""


@dataclass(frozen=True)
class Schedule:
    """Settings for AdamW with a linear warm-up and decay.

    min_steps (int): A small training set gets more epochs, to reach this many steps.
    """

    learn_rate: float
    epochs: float
    batch_size: int
    min_steps: int = 1

    def count_steps(self, text_count: int) -> int:
        """Return the number of optimizer steps for training on `text_count` texts."""
        return max(self.min_steps, math.ceil(self.epochs * text_count / self.batch_size))


@dataclass(frozen=True)
class TargetUpdate:
    """A periodic replacement of the training targets.

    step_interval (int): The number of optimizer steps between updates.
    compute_targets (Callable): Maps the current (row_count, label_count) logits to new targets of
        that shape and (row_count,) loss weights.
    """

    step_interval: int
    compute_targets: Callable[[Array], tuple[Array, Array]]


def fine_tune[Network: nn.Module](
    network: Network,
    inputs: BatchSource,
    rows: Array,
    targets: Array,
    schedule: Schedule,
    seed: int,
    *,
    weights: Array | None = None,
    exclusive: bool = True,
    target_update: TargetUpdate | None = None,
) -> Network:
    """Return a copy of `network`, fine-tuned on soft targets.

    rows (Array): The (row_count,) indices of the training texts in `inputs`.
    targets (Array): Probabilities of shape (row_count, label_count).
    weights (Array | None): The (row_count,) relative loss weights.
    exclusive (bool): Whether the loss is categorical cross-entropy, or binary per label.
    target_update (TargetUpdate | None): Replaces `targets` and `weights` periodically.
    """
    network = copy.deepcopy(network)
    device = next(network.parameters()).device
    loss_weights = np.ones(len(rows)) if weights is None else weights / weights.mean()
    batch_size = min(schedule.batch_size, len(rows))
    criterion = (
        functional.cross_entropy if exclusive else functional.binary_cross_entropy_with_logits
    )

    def compute_loss(indices: Array) -> torch.Tensor:
        batch_targets = torch.tensor(targets[indices], dtype=torch.float32, device=device)
        batch_weights = torch.tensor(loss_weights[indices], dtype=torch.float32, device=device)
        with use_mixed_precision(device):
            logits = network(inputs.get_batch(rows[indices], device))
        losses = criterion(logits, batch_targets, reduction="none")
        return (losses.reshape(len(indices), -1).mean(dim=1) * batch_weights).sum() / batch_size

    def update_targets(step: int, _: Array) -> None:
        """Recompute the targets and loss weights every `target_update.step_interval` steps."""
        nonlocal targets, loss_weights
        if target_update and step and step % target_update.step_interval == 0:
            targets, loss_weights = target_update.compute_targets(
                predict_logits(network, inputs, rows)
            )

    parameters: list[torch.Tensor] = list(network.parameters())
    run_optimizer(parameters, compute_loss, inputs.lengths[rows], schedule, seed, update_targets)
    return network


def run_optimizer(
    parameters: list[torch.Tensor],
    compute_loss: Callable[[Array], torch.Tensor],
    lengths: Array,
    schedule: Schedule,
    seed: int,
    before_step: Callable[[int, Array], None],
) -> None:
    """Minimize a loss with AdamW, updating `parameters` in place.

    compute_loss (Callable): Maps the text indices of a shard of a batch to its term of the loss.
    lengths (Array): The (text_count,) token counts.
    before_step (Callable): Called with the step's number and the whole batch's text indices.
    """
    device = parameters[0].device
    step_count = schedule.count_steps(len(lengths))
    warm_up_steps = math.ceil(_WARM_UP_FRACTION * step_count)
    decay_steps = max(1, step_count - warm_up_steps)
    optimizer = torch.optim.AdamW(
        parameters, schedule.learn_rate, weight_decay=_WEIGHT_DECAY, fused=True
    )
    # Gradients underflow in float16, unless the loss is scaled up.
    scaler = torch.GradScaler(device.type, enabled=get_precision(device) == torch.float16)

    def compute_gradients(shard: Array) -> tuple[torch.Tensor, ...]:
        with torch.enable_grad():
            loss = scaler.scale(compute_loss(shard))
            return torch.autograd.grad(loss, parameters, materialize_grads=True)

    def apply_gradients(shard_gradients: list[tuple[torch.Tensor, ...]]) -> None:
        """Sum the shards' gradients, clip them, and take one optimizer step."""
        for parameter, total, *gradients in zip(parameters, *shard_gradients, strict=True):
            for gradient in gradients:
                total += gradient
            parameter.grad = total
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        scaler.step(optimizer)
        scaler.update()

    batches = _iter_batches(lengths, min(schedule.batch_size, len(lengths)), seed)
    with show_progress("Tuning", step_count, "steps", leave=False) as bar:
        for step, batch in enumerate(islice(batches, step_count)):
            before_step(step, batch)
            rate_factor = min((step + 1) / warm_up_steps, (step_count - step) / decay_steps)
            optimizer.param_groups[0]["lr"] = rate_factor * schedule.learn_rate
            shards = _split_batch(batch, lengths, device)
            shard_gradients = map_in_threads(compute_gradients, shards, device)
            # With one item, this only limits torch to one thread.
            map_in_threads(apply_gradients, [shard_gradients], device)
            bar.update()
    optimizer.zero_grad()


def predict_logits(network: nn.Module, inputs: BatchSource, rows: Array | None = None) -> Array:
    """Return (row_count, label_count) logits for the texts at `rows`, by default all `inputs`."""
    device = next(network.parameters()).device
    lengths = inputs.lengths
    text_indices = np.arange(len(lengths)) if rows is None else rows

    def forward(indices: Array) -> Array:
        with torch.inference_mode(), use_mixed_precision(device):
            return network(inputs.get_batch(text_indices[indices], device)).cpu().numpy()

    return map_by_length(forward, lengths[text_indices], device)


def _iter_batches(lengths: Array, batch_size: int, seed: int) -> Iterator[Array]:
    """Yield shuffled batches of indices indefinitely, grouped by length to reduce padding."""
    rng = np.random.default_rng(seed)
    while True:
        order = np.argsort(lengths * rng.uniform(0.8, 1.2, len(lengths)))
        batches = np.array_split(order, len(order) // batch_size)
        yield from (batches[index] for index in rng.permutation(len(batches)))


def _split_batch(batch: Array, lengths: Array, device: torch.device) -> list[Array]:
    """Split `batch` into one shard per worker thread, or fewer if it has few tokens."""
    max_shard_count = 1 + 2 * int(lengths[batch].sum()) // get_max_batch_tokens(device)
    return np.array_split(batch, min(get_worker_count(device), max_shard_count, len(batch)))

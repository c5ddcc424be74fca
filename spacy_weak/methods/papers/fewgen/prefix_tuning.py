"""FewGen's prefix tuning: one prefix per label, with meta-learned token weights."""

from typing import Any

import numpy as np
import torch
from torch import nn

from ....encoders.runtime.batching import pad_rows
from ....encoders.runtime.devices import use_mixed_precision
from ....encoders.text_generator import Prefixes, TextGenerator
from ....errors import InputError
from ....finetuning.layer_freezing import use_seed
from ....finetuning.training_loop import Schedule, run_optimizer
from ....utils.arrays import Array

_LOOKAHEAD_LEARN_RATE = 2e-2
_WEIGHT_NETWORK_LEARN_RATE = 1e-2
_WEIGHT_NETWORK_WIDTH = 100
_PREFIX_PARAMETER = "prompt_encoder.default.embedding.weight"


class PrefixTrainer:
    """Tune one prefix per label of a frozen generator, to maximize the likelihood of its texts.

    initial_ids (list[list[int]]): Per label, the tokens whose key-value states initialize its
        prefix.
    text_ids (list[list[int]]): The token IDs of each training text, including its end token.
    labels (Array): The label index of each text, shape (n_texts,).
    prompt_ids (list | None): The token IDs between prefix and text, indexed by label and text.
    """

    def __init__(
        self,
        generator: TextGenerator,
        initial_ids: list[list[int]],
        text_ids: list[list[int]],
        labels: Array,
        device: torch.device,
        *,
        prompt_ids: list[list[list[int]]] | None = None,
    ) -> None:
        self.network = generator.build_frozen_network(device).requires_grad_(False)
        # The fused attention kernels have no second derivative, which meta-learning needs.
        self.network.set_attn_implementation("eager")
        self.text_ids = text_ids
        self.labels = labels
        self.device = device
        self.prompt_ids = prompt_ids
        prefix_length = max(2, *map(len, initial_ids))
        padded_ids = [
            [generator.end_token] * (prefix_length - len(ids)) + ids for ids in initial_ids
        ]
        self.prefix_ids = torch.tensor(padded_ids, device=device)

    def fit_prefixes(self, schedule: Schedule, seed: int, *, learn_token_weights: bool) -> Prefixes:
        """Tune new prefixes on the weighted token log-likelihood of the training texts.

        learn_token_weights (bool): Meta-learn the weights, instead of using equal ones.
        """
        models = [self._build_prefix_model(ids) for ids in self.prefix_ids]
        weights_by_row: dict[int, torch.Tensor] = {}
        with use_seed(seed):
            weight_network = nn.Sequential(
                nn.Linear(1, _WEIGHT_NETWORK_WIDTH), nn.ReLU(), nn.Linear(_WEIGHT_NETWORK_WIDTH, 1)
            )
        weight_network.to(self.device)
        optimizer = torch.optim.Adam(weight_network.parameters(), _WEIGHT_NETWORK_LEARN_RATE)
        rng = np.random.default_rng(seed)
        label_count = len(models)

        def update_token_weights(_step: int, rows: Array) -> None:
            """Store the token loss weights of the texts at `rows`, meta-learned or uniform."""
            lengths = [len(self.text_ids[row]) for row in rows]
            if learn_token_weights:
                label_shifts = rng.integers(1, label_count, len(rows))
                wrong_labels = (self.labels[rows] + label_shifts) % label_count
                with torch.enable_grad():
                    weights = self._learn_token_weights(
                        weight_network, optimizer, models, rows, wrong_labels
                    )
            else:
                weights = torch.full([sum(lengths)], 1 / sum(lengths), device=self.device)
            weights_by_row.update(zip(rows.tolist(), weights.split(lengths), strict=True))

        def compute_loss(rows: Array) -> torch.Tensor:
            weights = torch.cat([weights_by_row[row] for row in rows.tolist()])
            return -weights @ self._compute_log_probabilities(models, rows, self.labels[rows])

        parameters = _get_prefix_parameters(models)
        text_lengths = np.array(list(map(len, self.text_ids)))
        run_optimizer(parameters, compute_loss, text_lengths, schedule, seed, update_token_weights)
        with torch.no_grad():
            caches = [model.get_prompt(1) for model in models]
            states = [
                torch.stack([torch.cat([layer.keys, layer.values]) for layer in cache.layers])
                for cache in caches
            ]
        return Prefixes(self.prefix_ids, torch.stack(states).float(), self.prompt_ids is not None)

    def _build_prefix_model(self, ids: torch.Tensor) -> Any:
        """Wrap the shared network in a PEFT model whose prefix starts as the states of `ids`.

        ids (torch.Tensor): Shape (prefix_length,). The last token stays an ordinary input.
        """
        peft = import_peft()
        from peft.import_utils import get_transformers_cache_name

        config = peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=len(ids) - 1)
        with use_seed(0):
            model = peft.get_peft_model(self.network, config).eval()
        output = self.network.base_model(ids[None, :-1], use_cache=True)
        cache = output[get_transformers_cache_name()]
        peft.initialize_kv_prefix_from_past_key_values(model, past_key_values=cache)
        # Reduced precision would round small updates to zero.
        model.prompt_encoder.float()
        return model

    def _compute_log_probabilities(
        self,
        models: list[Any],
        rows: Array,
        labels: Array,
        prefixes: list[torch.Tensor] | None = None,
    ) -> torch.Tensor:
        """Compute the log-probability of each token of some texts, under the prefixes of `labels`.

        rows, labels (Array): Each text's index, and the label to condition on, shape (n_rows,).
        prefixes (list[torch.Tensor] | None): Per label, a parameter that overrides the model's.
        RETURNS (torch.Tensor): The values of all texts, concatenated, shape (n_tokens,).
        """
        log_probabilities = {}
        for label in np.unique(labels).tolist():
            label_rows = rows[labels == label].tolist()
            last_prefix_id = int(self.prefix_ids[label, -1])
            contexts = {
                row: [last_prefix_id, *(self.prompt_ids[label][row] if self.prompt_ids else ())]
                for row in label_rows
            }
            sequences = [np.array(contexts[row] + self.text_ids[row]) for row in label_rows]
            ids = torch.tensor(pad_rows(sequences), device=self.device)
            with use_mixed_precision(self.device):
                overrides = {_PREFIX_PARAMETER: prefixes[label]} if prefixes else {}
                logits = torch.func.functional_call(models[label], overrides, ids[:, :-1]).logits
            for index, row in enumerate(label_rows):
                start = len(contexts[row])
                end = len(sequences[index])
                log_probabilities[row] = -nn.functional.cross_entropy(
                    logits[index, start - 1 : end - 1].float(),
                    ids[index, start:end],
                    reduction="none",
                )
        return torch.cat([log_probabilities[row] for row in rows.tolist()])

    def _learn_token_weights(
        self,
        weight_network: nn.Module,
        optimizer: torch.optim.Optimizer,
        models: list[Any],
        rows: Array,
        wrong_labels: Array,
    ) -> torch.Tensor:
        """Take one meta-learning step on the weight network, and return its token weights.

        The step favours the tokens for which a lookahead update of the prefixes best separates
        each text's label from a wrong label.

        rows, wrong_labels (Array): Each text's index, and a wrong label, shape (n_rows,).
        RETURNS (torch.Tensor): Weights that sum to 1, shape (n_tokens,).
        """
        labels = self.labels[rows]
        log_probabilities = self._compute_log_probabilities(models, rows, labels)
        with torch.no_grad():
            discriminative_losses = nn.functional.softplus(
                self._compute_log_probabilities(models, rows, wrong_labels) - log_probabilities
            )

        def compute_weights() -> torch.Tensor:
            return weight_network(discriminative_losses[:, None])[:, 0].softmax(dim=0)

        prefixes = _get_prefix_parameters(models)
        log_likelihood = compute_weights() @ log_probabilities
        gradients = torch.autograd.grad(
            log_likelihood, prefixes, create_graph=True, materialize_grads=True
        )
        lookahead_prefixes = [
            prefix + _LOOKAHEAD_LEARN_RATE * gradient
            for prefix, gradient in zip(prefixes, gradients, strict=True)
        ]
        gold_scores = self._compute_log_probabilities(models, rows, labels, lookahead_prefixes)
        wrong_scores = self._compute_log_probabilities(
            models, rows, wrong_labels, lookahead_prefixes
        )
        optimizer.zero_grad()
        meta_loss = nn.functional.softplus(wrong_scores - gold_scores).mean()
        meta_loss.backward(inputs=list(weight_network.parameters()))
        optimizer.step()
        return compute_weights().detach()


def import_peft() -> Any:
    """Return the optional `peft` module, or raise InputError with the command to install it."""
    try:
        import peft
    except ImportError:
        raise InputError(
            "The fewgen method needs the peft package to tune its generator, but it is not "
            "installed. Run: pip install 'spacy-weak[fewgen]'"
        ) from None
    return peft


def _get_prefix_parameters(models: list[Any]) -> list[torch.Tensor]:
    """Return the trainable prefix tensor of each label's PEFT model."""
    return [model.get_parameter(_PREFIX_PARAMETER) for model in models]

"""SuperGen: Meng, Huang, Zhang and Han, NeurIPS 2022.

docs/methods.md lists the differences from the paper.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from ...algorithms.pseudo_labels import PseudoLabels
from ...algorithms.sample_selection import select_most_confident
from ...encoders.text_generator import GenerationRequest
from ...errors import InputError, check_range
from ...finetuning.layer_freezing import TopLayers
from ...finetuning.target_updates import TemporalEnsemble, smooth_labels
from ...finetuning.training_loop import Schedule, TargetUpdate, predict_logits
from ..task import Task
from .common.generation import GeneratedTexts, GenerationMethod
from .common.prompting import Cloze, PromptMethod, PromptTrainer

_ENSEMBLE_UPDATE_COUNT = 11


@dataclass(frozen=True)
class GenerateAndTuneMethod(GenerationMethod, PromptMethod):
    """Base class of SuperGen and FewGen, which fine-tune a prompt model on generated texts.

    smoothing (float): Label smoothing: the fraction of each target spread over all labels.
    ensemble_weight (float): The weight of temporal ensembling. With 0, no text is filtered out.
    """

    ensemble_momentum: ClassVar[float] = 0.8
    cpu_tuned_layers = 2

    top_k: int = 10
    max_texts: int = 2000
    smoothing: float = 0.15
    ensemble_weight: float = 10

    def __post_init__(self) -> None:
        GenerationMethod.__post_init__(self)
        PromptMethod.__post_init__(self)
        check_range(self.name, "smoothing", self.smoothing, 0.0, 0.9)
        check_range(self.name, "ensemble_weight", self.ensemble_weight, 0.0, 1000)

    def tune_and_label(self, task: Task, generated: GeneratedTexts) -> PseudoLabels:
        """Fine-tune a prompt model on the generated texts, and pseudo-label any corpus with it.

        The result includes the generated texts. Those that temporal ensembling filtered out have
        weight 0.
        """
        has_corpus = len(task.texts) > len(task.known)
        prompt_task = task
        if not has_corpus:
            # The generated texts replace the corpus for pattern selection and debiasing.
            features = task.views.replace_texts(task.texts + generated.texts)
            prompt_task = replace(task, views=features, corpus_rows=None)
        trainer = PromptTrainer(self, prompt_task)
        cloze = trainer.build_cloze(trainer.select_patterns(1)[0])
        noisy_targets = smooth_labels(generated.targets, self.smoothing)
        rows = np.arange(len(generated.texts))
        ensemble = TemporalEnsemble(noisy_targets, self.ensemble_momentum, self.ensemble_weight)
        learn_rate = trainer.get_learn_rate(all_layers=1e-5, top_layers=3e-5)
        schedule = Schedule(
            learn_rate, epochs=3, batch_size=16, min_steps=2 * _ENSEMBLE_UPDATE_COUNT
        )
        update_interval = schedule.count_steps(len(rows)) // (_ENSEMBLE_UPDATE_COUNT + 1) or 1
        model = trainer.fit_model(
            self.build_initial_model(trainer, cloze),
            trainer.encode_texts(cloze.pattern, generated.texts),
            rows,
            noisy_targets,
            schedule,
            target_update=TargetUpdate(update_interval, ensemble) if self.ensemble_weight else None,
        )
        targets = dict(zip(generated.texts, noisy_targets, strict=True))
        weights = dict(zip(generated.texts, ensemble.keep_mask, strict=True))
        if has_corpus:
            logits = predict_logits(model, cloze.hidden_states)
            # Generated texts differ from corpus texts, so fine-tuning adds a new label bias.
            posterior = softmax(logits + trainer.compute_debiasing_offsets(logits), axis=1)
            targets |= dict(zip(trainer.task.texts, posterior, strict=True))
            weights |= dict.fromkeys(trainer.task.texts, np.True_)
        return PseudoLabels(
            list(targets),
            np.array(list(targets.values()), np.float32),
            np.array(list(weights.values()), np.float32),
            pool_sizes=ensemble.pool_sizes,
            sources={cloze.pattern: 1.0},
            model_written=frozenset(generated.texts).difference(task.texts),
        )

    def build_initial_model(self, trainer: PromptTrainer, cloze: Cloze) -> TopLayers:
        """Return the model to fine-tune on the generated texts: by default, the untuned one."""
        return cloze.untuned_model


@dataclass(frozen=True)
class SuperGen(GenerateAndTuneMethod):
    """Generate texts for each label, and fine-tune a prompt model on the most probable ones.

    openers (list[str] | None): First words of the generated texts, used in rotation.
    keep (float): The fraction of each label's texts to train on, by mean log-probability.
    """

    name = "supergen"

    temperature: float = 0.7
    repetition_penalty: float = 1.2
    openers: Any = None
    keep: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.name, "keep", self.keep, 0.01, 1)
        openers = self.openers or []
        is_sequence = isinstance(openers, list | tuple)
        if not is_sequence or not all(isinstance(opener, str) for opener in openers):
            raise InputError(
                f"Expected `openers` to be a list of strings, but got {openers!r:.100}. "
                'Write it as ["The film", "This film"].'
            )

    def __call__(self, task: Task) -> PseudoLabels:
        generator = self.load_generator(task)
        openers = [opener.strip() for opener in self.openers or [""]]
        requests_by_label = [
            [GenerationRequest(prompt, opener) for opener in openers for prompt in prompts]
            for prompts in self.build_label_prompts(
                task.labels, generator.continues_prompt, task.has_pairs
            )
        ]
        generated = self.generate_texts(task, generator, requests_by_label)
        keep_mask = select_most_confident(
            generated.targets.argmax(axis=1), generated.likelihoods, self.keep
        )
        return self.tune_and_label(task, generated.select_rows(keep_mask))

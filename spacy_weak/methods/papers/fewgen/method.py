"""FewGen: Meng, Michalski, Huang, Zhang, Abdelzaher and Han, ICML 2023.

docs/methods.md lists the differences from the paper.
"""

from dataclasses import dataclass

import numpy as np

from ....algorithms.pseudo_labels import PseudoLabels
from ....algorithms.sample_selection import rank_within_groups
from ....encoders.text_generator import GenerationRequest, Prefixes, TextGenerator
from ....errors import InputError, check_range, format_values
from ....finetuning.layer_freezing import TopLayers
from ....finetuning.target_updates import smooth_labels
from ....finetuning.training_loop import Schedule
from ....pairs import split_pair
from ...task import Task
from ..common.generation import fill_first_text, get_labels_without_texts
from ..common.prompting import Cloze, PromptTrainer
from ..supergen import GenerateAndTuneMethod
from .prefix_tuning import PrefixTrainer, import_peft

_MAX_EXAMPLES_PER_LABEL = 32
_PREFIX_LEARN_RATE = 2e-2
_PREFIX_BATCH_SIZE = 4


@dataclass(frozen=True)
class FewGen(GenerateAndTuneMethod):
    """Tune a prefix per label on the examples, generate texts, and tune a prompt model on them.

    epochs (float): The number of epochs of prefix tuning on the examples.
    token_weights (bool): Meta-learn a loss weight per token, instead of using equal weights.
    """

    name = "fewgen"
    ensemble_momentum = 0.9

    texts: int = 800
    temperature: float = 0.7
    repetition_penalty: float = 1.2
    ensemble_weight: float = 20
    epochs: float = 6
    token_weights: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.name, "epochs", self.epochs, 0.01, 1000)

    def __call__(self, task: Task) -> PseudoLabels:
        task.require_one_label(self.name)
        if missing_labels := get_labels_without_texts(task.labels, task.known):
            raise InputError(
                "The fewgen method needs examples of every label, but got none of "
                f"{format_values(missing_labels)}. Pass about 16 examples per label, or use "
                "supergen, which needs none."
            )
        import_peft()  # Report a missing dependency before any download starts.
        generator = self.load_generator(task)
        if not generator.is_causal:
            raise InputError(
                "Expected a causal `generator` for fewgen to tune, but got an encoder-decoder "
                "model. Choose another, such as openai-community/gpt2."
            )
        prompts_by_label = self.build_label_prompts(
            task.labels, generator.continues_prompt, task.has_pairs
        )
        prompts = [label_prompts[0] for label_prompts in prompts_by_label]
        requests = [
            [GenerationRequest(prompt, prefix=label)] for label, prompt in enumerate(prompts)
        ]
        prefixes = self._fit_prefixes(task, generator, prompts)
        return self.tune_and_label(task, self.generate_texts(task, generator, requests, prefixes))

    def _fit_prefixes(self, task: Task, generator: TextGenerator, prompts: list[str]) -> Prefixes:
        """Tune one generator prefix per label on a random subset of that label's examples.

        prompts (list[str]): One prompt per label.
        """
        labels = task.known.argmax(axis=1)
        random_keys = np.random.default_rng(task.seed).random(len(labels))
        rows = np.flatnonzero(rank_within_groups(labels, random_keys) <= _MAX_EXAMPLES_PER_LABEL)
        text_ids = []
        for row in rows:
            prompt = prompts[labels[row]]
            text = split_pair(task.texts[row])[1] if task.has_pairs else task.texts[row]
            body, ending = generator.tokenize(
                [
                    generator.get_separator(prompt) + " ".join(text.split()),
                    generator.get_stop_characters(prompt)[0],
                ]
            )
            text_ids.append((body.ids + (ending.ids or [generator.end_token]))[: self.text_tokens])

        def tokenize_prompt(prompt: str) -> list[int]:
            return generator.tokenize_prompt(prompt, "", self.text_tokens + 1)

        prompt_ids = None
        if task.has_pairs:
            # Each pair has a different prompt, so the prefix is initialized from the label name.
            first_texts = [split_pair(task.texts[row])[0] for row in rows]
            prompt_ids = [
                [tokenize_prompt(fill_first_text(prompt, text)) for text in first_texts]
                for prompt in prompts
            ]
            names = generator.tokenize([f"{label.phrase}:" for label in task.labels.labels])
            initial_ids = [name.ids for name in names]
        else:
            initial_ids = list(map(tokenize_prompt, prompts))
        trainer = PrefixTrainer(
            generator, initial_ids, text_ids, labels[rows], task.views.device, prompt_ids=prompt_ids
        )
        schedule = Schedule(_PREFIX_LEARN_RATE, epochs=self.epochs, batch_size=_PREFIX_BATCH_SIZE)
        return trainer.fit_prefixes(schedule, task.seed, learn_token_weights=self.token_weights)

    def build_initial_model(self, trainer: PromptTrainer, cloze: Cloze) -> TopLayers:
        """Fine-tune the prompt model on the examples, before it sees any generated text."""
        targets = smooth_labels(trainer.task.known, self.smoothing)
        learn_rate = trainer.get_learn_rate(all_layers=1e-5, top_layers=3e-5)
        schedule = Schedule(learn_rate, epochs=3, batch_size=8, min_steps=40)
        rows = np.arange(len(targets))
        return trainer.fit_model(cloze.untuned_model, cloze.hidden_states, rows, targets, schedule)

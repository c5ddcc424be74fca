"""Settings, prompts and text generation for the methods that generate their training data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress, cycle, islice
from typing import Any, ClassVar

import numpy as np

from ....algorithms.pseudo_labels import PseudoLabels
from ....capabilities import Capabilities
from ....encoders.cloze_templates import TEXT
from ....encoders.pair_encoder import require_label_relations
from ....encoders.text_generator import GenerationRequest, Prefixes, SamplingConfig, TextGenerator
from ....errors import InputError, check_range, format_values
from ....labels import Label, LabelSet
from ....pairs import join_pair, split_pair
from ....utils.arrays import Array
from ....utils.limits import check_limit
from ...task import Task

_LABEL_PLACEHOLDER = "{label}"
_DEFAULT_GENERATOR = "HuggingFaceTB/SmolLM2-135M-Instruct"
_INSTRUCTION_PROMPT = 'Write one sentence that someone might post under the category "{label}".'
_COMPLETION_PROMPT = 'Here is a very {label} comment, all about {label} things: "'
# One prompt per relation between two texts, in the order of `get_label_relations`.
_PAIR_INSTRUCTION_PROMPTS = (
    "Say this in other words: {text}",
    "Write one short sentence that follows from this: {text}",
    "Write one sentence that adds a new fact to this: {text}",
    "Write one sentence that contradicts this: {text}",
)
_PAIR_COMPLETION_PROMPTS = (
    '"{text}" In other words, "',
    '"{text}" This means that "',
    '"{text}" Furthermore, "',
    'There is a rumour: "{text}" However, the truth is: "',
)
_MAX_FIRST_TEXT_CHARACTERS = 400
_MIN_TEXTS_PER_LABEL = 8
_MIN_TEXT_TOKENS = 6
_MAX_DESCRIPTION_WORDS = 40
_MAX_LABELS = 200


@dataclass(frozen=True)
class GeneratedTexts:
    """Distinct model-written texts, each with the label that it was generated for.

    targets (Array): One-hot labels, shape (n_texts, n_labels).
    likelihoods (Array): The mean token log-probability of each text, shape (n_texts,).
    """

    texts: list[str]
    targets: Array
    likelihoods: Array

    def select_rows(self, mask: Array) -> GeneratedTexts:
        """Return the texts for which the boolean `mask`, of shape (n_texts,), is true."""
        texts = [self.texts[row] for row in np.flatnonzero(mask)]
        return GeneratedTexts(texts, self.targets[mask], self.likelihoods[mask])

    def to_pseudo_labels(self) -> PseudoLabels:
        """Return the texts as pseudo-labels of weight 1, marked as model-written."""
        weights = np.ones(len(self.texts), np.float32)
        return PseudoLabels(self.texts, self.targets, weights, model_written=frozenset(self.texts))


@dataclass(frozen=True)
class GenerationMethod(Capabilities):
    """Base class of the methods that generate their training texts with a language model.

    generator (str | None): Hub name or directory of the language model.
    prompts (str | list | None): A prompt that contains `{label}`, or a list. Each item of the
        list is such a prompt, or a row of a label name followed by that label's prompts.
    texts (int): The number of texts to generate, divided equally among the labels.
    text_tokens (int): The maximum number of tokens per generated text.
    temperature, top_k, top_p, repetition_penalty (float): The sampling parameters.
    """

    name: ClassVar[str]
    needs_corpus = False
    reads_pairs = True

    generator: str | None = None
    prompts: Any = None
    texts: int = 1200
    text_tokens: int = 40
    temperature: float = 1.0
    top_k: int = 40
    top_p: float = 1.0
    repetition_penalty: float = 1.0

    def __post_init__(self) -> None:
        self.parse_prompts()
        check_range(self.name, "texts", self.texts, 1, 1_000_000)
        check_range(self.name, "text_tokens", self.text_tokens, 8, 4096)
        check_range(self.name, "temperature", self.temperature, 0.01, 100)
        check_range(self.name, "top_k", self.top_k, 1, 10_000)
        check_range(self.name, "top_p", self.top_p, 0.01, 1)
        check_range(self.name, "repetition_penalty", self.repetition_penalty, 1.0, 10)

    @property
    def decoding(self) -> SamplingConfig:
        """The sampling parameters, in the form that the generator takes."""
        return SamplingConfig(
            max_tokens=self.text_tokens,
            temperature=self.temperature,
            top_k=self.top_k,
            top_p=self.top_p,
            repetition_penalty=self.repetition_penalty,
            min_tokens=_MIN_TEXT_TOKENS,
        )

    def parse_prompts(self) -> tuple[list[str], list[list[str]]]:
        """Validate the `prompts` setting, and split it into shared and per-label prompts.

        RETURNS: The prompts for all labels, and the rows of `[label name, prompt, ...]`.
        """
        entries = [] if self.prompts is None else self.prompts
        if not isinstance(entries, list | tuple):
            entries = [entries]
        shared_prompts = [
            entry for entry in entries if isinstance(entry, str) and _LABEL_PLACEHOLDER in entry
        ]
        label_rows = [
            list(entry) for entry in entries if isinstance(entry, list | tuple) and len(entry) > 1
        ]
        are_rows_valid = all(isinstance(item, str) and item.strip() for item in chain(*label_rows))
        if len(shared_prompts) + len(label_rows) < len(entries) or not are_rows_valid:
            raise InputError(
                f"Expected each item of `prompts` of {self.name} to contain {_LABEL_PLACEHOLDER}, "
                f"or to list a label name and then its prompts, but got {self.prompts!r:.100}. "
                f"Write it as {_COMPLETION_PROMPT!r}."
            )
        return shared_prompts, label_rows

    def build_label_prompts(
        self, labels: LabelSet, is_completion_model: bool, has_pairs: bool = False
    ) -> list[list[str]]:
        """Return the prompts of each label, with its name, keywords and description filled in.

        is_completion_model (bool): Whether the generator continues a prompt, as opposed to
            following it as an instruction. This selects the default prompts.
        has_pairs (bool): Whether the task has text pairs, whose prompts must contain `{text}`.
        """
        shared_prompts, label_rows = self.parse_prompts()
        default_prompt = _COMPLETION_PROMPT if is_completion_model else _INSTRUCTION_PROMPT
        prompts_by_label = [shared_prompts or [default_prompt]] * len(labels.labels)
        if has_pairs and self.prompts is None:
            defaults = (
                _PAIR_COMPLETION_PROMPTS if is_completion_model else _PAIR_INSTRUCTION_PROMPTS
            )
            prompts_by_label = [
                list(compress(defaults, relation_mask))
                for relation_mask in require_label_relations(labels)
            ]
        for name, *prompts in label_rows:
            prompts_by_label[labels.find_gold_columns([name], "`prompts`")[0]] = prompts
        for prompt in chain(*prompts_by_label):
            if (TEXT in prompt) != has_pairs:
                raise InputError(
                    f"Expected {TEXT} in every prompt for text pairs, and in no prompt for single "
                    f"texts, but got {prompt!r:.100}. Change `prompts`, or leave it out."
                )
        return [
            _fill_label(prompts, label)
            for prompts, label in zip(prompts_by_label, labels.labels, strict=True)
        ]

    def load_generator(self, task: Task) -> TextGenerator:
        """Check that the method supports the task's labels and language, and load the generator."""
        task.require_one_label(self.name)
        label_count = len(task.labels.names)
        check_limit(
            f"The {self.name} method", label_count, _MAX_LABELS, "labels", "Use the auto method."
        )
        if task.views.lang != "en" and None in (self.generator, self.prompts):
            raise InputError(
                f"The {self.name} method writes English by default, but the language is "
                f"{task.views.lang!r}. Set its `generator` and `prompts` for that language."
            )
        return TextGenerator.load(self.generator or _DEFAULT_GENERATOR, "generator")

    def count_texts_per_label(self, task: Task) -> int:
        """Divide the `texts` setting equally among the labels, subject to a minimum per label."""
        return max(_MIN_TEXTS_PER_LABEL, self.texts // len(task.labels.labels))

    def generate_texts(
        self,
        task: Task,
        generator: TextGenerator,
        requests_by_label: Sequence[Sequence[GenerationRequest]],
        prefixes: Prefixes | None = None,
    ) -> GeneratedTexts:
        """Generate equally many texts per label, and drop empty and duplicate ones.

        requests_by_label: The requests of each label, which are repeated to fill its quota.
        prefixes (Prefixes | None): Tuned prefixes, which the requests refer to by index.
        """
        quota = self.count_texts_per_label(task)
        label_count = len(requests_by_label)
        requests = [
            request
            for label_requests in requests_by_label
            for request in islice(cycle(label_requests), quota)
        ]
        first_texts = _sample_first_texts(task, quota) * label_count if task.has_pairs else []
        if first_texts:
            requests = [
                request._replace(prompt=fill_first_text(request.prompt, first_text))
                for request, first_text in zip(requests, first_texts, strict=True)
            ]
        outputs = generator.generate_texts(
            requests, self.decoding, task.seed, task.views.device, prefixes
        )
        likelihoods: dict[tuple[str, int], float] = {}
        for index, output in enumerate(outputs):
            if output.text:
                text = join_pair(first_texts[index], output.text) if first_texts else output.text
                likelihoods[text, index // quota] = output.likelihood
        # A text that was generated for several labels is ambiguous, so it is dropped.
        label_counts = Counter(text for text, _ in likelihoods)
        rows = [(text, label) for text, label in likelihoods if label_counts[text] == 1]
        targets = np.eye(label_count, dtype=np.float32)[[label for _, label in rows]]
        if empty_labels := get_labels_without_texts(task.labels, targets):
            raise InputError(
                "Expected the generator to write whole sentences for each label, but got none for "
                f"{format_values(empty_labels)}. Change `prompts` or `generator`, or increase "
                "`text_tokens`."
            )
        return GeneratedTexts(
            [text for text, _ in rows], targets, np.array([likelihoods[row] for row in rows])
        )


def get_labels_without_texts(labels: LabelSet, targets: Array) -> list[str]:
    """Return the names of the labels whose column of `targets` (n_texts, n_labels) is all zero."""
    return [labels.names[column] for column in np.flatnonzero(~targets.any(axis=0))]


def fill_first_text(prompt: str, first_text: str) -> str:
    """Replace `{text}` in `prompt` with the first text of a pair, truncated and on one line."""
    return prompt.replace(TEXT, " ".join(first_text.split())[:_MAX_FIRST_TEXT_CHARACTERS])


def _sample_first_texts(task: Task, count: int) -> list[str]:
    """Return the first text of `count` random text pairs. Raise InputError if the task has none."""
    if not task.texts:
        raise InputError(
            "Expected a corpus of text pairs, but got none. The generator writes only the second "
            "text of each pair, so pass a corpus that supplies the first."
        )
    rows = np.random.default_rng(task.seed).permutation(len(task.texts))
    return [split_pair(task.texts[row])[0] for row in np.resize(rows, count)]


def _fill_label(prompts: list[str], label: Label) -> list[str]:
    """Replace `{label}` in the prompts, and prepend the start of the label's description.

    If the label has keywords, half of the results use its name and half use a keyword.
    """
    phrases = [phrase for keyword in label.keywords for phrase in (label.phrase, keyword)]
    description = "".join(f"{word} " for word in label.description.split()[:_MAX_DESCRIPTION_WORDS])
    return [
        description + prompt.rstrip(" ").replace(_LABEL_PLACEHOLDER, phrase)
        for phrase in phrases or [label.phrase]
        for prompt in prompts
    ]

"""ZeroGen: Ye, Gao, Li, Xu, Feng, Wu, Yu and Kong, EMNLP 2022.

docs/methods.md lists the differences from the paper.
"""

from dataclasses import dataclass, replace
from itertools import chain, cycle, islice

from ...algorithms.pseudo_labels import PseudoLabels
from ...encoders.text_generator import GenerationRequest, TextGenerator
from ...errors import InputError
from ..task import Task
from .common.generation import GenerationMethod

_SUBJECT_PLACEHOLDER = "{subject}"
_MAX_SUBJECT_TOKENS = 10
_TEXTS_PER_SUBJECT = 4


@dataclass(frozen=True)
class ZeroGen(GenerationMethod):
    """Generate texts for each label, and train the student on them instead of on a corpus.

    subject_prompt (str | None): A prompt that generates short subjects, such as film titles,
        which replace `{subject}` in `prompts`.
    """

    name = "zerogen"

    top_p: float = 0.9
    subject_prompt: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        shared_prompts, label_rows = self.parse_prompts()
        has_placeholder = any(
            _SUBJECT_PLACEHOLDER in prompt for prompt in chain(shared_prompts, *label_rows)
        )
        has_prompt = isinstance(self.subject_prompt, str) and bool(self.subject_prompt.strip())
        if has_placeholder != has_prompt:
            raise InputError(
                f"Expected both a `subject_prompt` and {_SUBJECT_PLACEHOLDER} in `prompts`, or "
                "neither, but got only one. Add the other. An example of a `subject_prompt` is "
                "'Film: \"'."
            )

    def __call__(self, task: Task) -> PseudoLabels:
        generator = self.load_generator(task)
        prompts_by_label = self.build_label_prompts(
            task.labels, generator.continues_prompt, task.has_pairs
        )
        if subjects := self._generate_subjects(task, generator):
            prompts_by_label = _fill_subjects(prompts_by_label, subjects)
        requests_by_label = [list(map(GenerationRequest, prompts)) for prompts in prompts_by_label]
        return self.generate_texts(task, generator, requests_by_label).to_pseudo_labels()

    def _generate_subjects(self, task: Task, generator: TextGenerator) -> list[str]:
        """Generate distinct subjects from `subject_prompt`, or none if it is not set."""
        if not self.subject_prompt:
            return []
        subject_count = self.count_texts_per_label(task) // _TEXTS_PER_SUBJECT
        requests = [GenerationRequest(self.subject_prompt)] * subject_count
        decoding = replace(self.decoding, max_tokens=_MAX_SUBJECT_TOKENS, min_tokens=1)
        outputs = generator.generate_texts(requests, decoding, task.seed, task.views.device)
        if subjects := list(dict.fromkeys(output.text for output in outputs if output.text)):
            return subjects
        raise InputError(
            f"Expected subjects of up to {_MAX_SUBJECT_TOKENS} tokens from `subject_prompt` "
            f"{self.subject_prompt!r:.100}, but got none. End that prompt with an opening "
            "quotation mark."
        )


def _fill_subjects(prompts_by_label: list[list[str]], subjects: list[str]) -> list[list[str]]:
    """Replace `{subject}` in each label's prompts, cycling through prompts and subjects.

    All labels get the same subjects, so that the subject does not predict the label.
    """
    count = max(len(subjects), *map(len, prompts_by_label))
    return [
        [
            prompt.replace(_SUBJECT_PLACEHOLDER, subject)
            for prompt, subject in zip(islice(cycle(prompts), count), cycle(subjects))
        ]
        for prompts in prompts_by_label
    ]

"""An encoder's tokenizer."""

from collections.abc import Sequence
from typing import Any

from tokenizers import Tokenizer

from ..text.doc_utils import remove_surrogates


class SubwordTokenizer:
    """A Hugging Face tokenizer without padding or truncation.

    tokenizer (str): The contents of tokenizer.json.
    start_token_ids, end_token_ids (list[int]): The special tokens around every sequence.
    """

    def __init__(self, tokenizer: str) -> None:
        self.tokenizer = Tokenizer.from_str(tokenizer)
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        # A literal "[SEP]" in a text must not become a special token.
        self.tokenizer.encode_special_tokens = True
        probe = self.tokenizer.encode("a")
        content_indices = [
            index for index, sequence_id in enumerate(probe.sequence_ids) if sequence_id is not None
        ]
        self.start_token_ids: list[int] = probe.ids[: content_indices[0]]
        self.end_token_ids: list[int] = probe.ids[content_indices[-1] + 1 :]

    def tokenize(self, texts: Sequence[str]) -> list[Any]:
        """Return one `Encoding` per text, without special tokens."""
        valid_texts = list(map(remove_surrogates, texts))
        return self.tokenizer.encode_batch(valid_texts, add_special_tokens=False)

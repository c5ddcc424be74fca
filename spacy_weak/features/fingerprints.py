"""Fingerprints that show whether a text was used in a fit, but only to the user who ran it.

An unkeyed hash would confirm a guess, so saved fingerprints are keyed and the key is not saved.
"""

import base64
import hashlib
import hmac
import os
import secrets
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binom

from ..io.review_sheet import MAX_SHEET_CHARACTERS
from ..labels import normalize_name
from ..utils.arrays import Array

KEY_VARIABLE = "SPACY_WEAK_KEY"
_EXACT_SLOT_COUNT = 2**32
# One text in 16 matches by chance, which suffices to estimate an overlap with a few bits per text.
_APPROXIMATE_SLOTS_PER_TEXT = 16
_SIGNIFICANCE_LEVEL = 0.001
_PROCESS_KEY = secrets.token_hex(32)


def compute_fingerprints(texts: Collection[str], salt: int | str = 0) -> Array:
    """Return a 56-bit hash per text, of shape (text_count,).

    Texts are truncated and normalized, so a round trip through a review sheet changes no hash.
    """
    keys = (f"{salt} {normalize_name(text.strip()[:MAX_SHEET_CHARACTERS])}" for text in texts)
    digests = (hashlib.sha256(key.encode(errors="backslashreplace")).digest() for key in keys)
    return np.array([int.from_bytes(digest[:7]) for digest in digests], np.int64)


def get_user_key() -> str:
    """Return the user's secret key for hashing texts, from an environment variable or a file.

    The variable takes precedence. The file is created on first use. If it cannot be written, the
    key is valid for this process only.
    """
    if key := os.environ.get(KEY_VARIABLE, "").strip():
        return key
    with suppress(OSError, RuntimeError, UnicodeError):
        state_directory = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        path = state_directory / "spacy-weak" / "key"
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        if not path.stat().st_size:
            path.write_text(_PROCESS_KEY)
        return path.read_text().strip() or _PROCESS_KEY
    return _PROCESS_KEY


def _derive_key(purpose: str) -> str:
    """Return the HMAC-SHA256 of `purpose` under the user's secret key, in hexadecimal."""
    return hmac.new(os.fsencode(get_user_key()), purpose.encode(), "sha256").hexdigest()


@dataclass(frozen=True)
class FingerprintSet:
    """A lossy set of texts: a hash table that stores only which slots are occupied.

    occupied_slots (Array): The sorted, distinct fingerprints modulo `slot_count`.
    key_id (str | None): Identifies the key of the fingerprints. In format 1 they have no key.
    """

    slot_count: int
    occupied_slots: Array
    key_id: str | None = None

    @classmethod
    def from_texts(cls, texts: Collection[str], exact: bool) -> FingerprintSet:
        """Hash `texts`. Unless `exact`, the set is small and suits only `estimate_overlap`."""
        slot_count = (
            _EXACT_SLOT_COUNT if exact else _APPROXIMATE_SLOTS_PER_TEXT * max(1, len(texts))
        )
        fingerprints = compute_fingerprints(texts, _derive_key("salt"))
        return cls(slot_count, np.unique(fingerprints % slot_count), _compute_key_id())

    def to_dict(self) -> dict[str, Any]:
        """Serialize the set, delta-encoding its hashes. The keys are part of the saved format."""
        gaps = zlib.compress(np.diff(self.occupied_slots, prepend=0).astype("<u4").tobytes())
        return {
            "slots": self.slot_count,
            "gaps": base64.b64encode(gaps).decode(),
            "key_id": self.key_id,
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any] | None) -> FingerprintSet:
        """Deserialize a set. If none was saved, return an empty one."""
        if saved is None:
            return cls(_EXACT_SLOT_COUNT, np.zeros(0, np.int64))
        gaps = np.frombuffer(zlib.decompress(base64.b64decode(saved["gaps"])), "<u4")
        return cls(saved["slots"], gaps.cumsum(dtype=np.int64), saved.get("key_id"))

    @property
    def has_key_mismatch(self) -> bool:
        """Whether the set was created with another key than this user's, and so matches nothing."""
        return self.key_id is not None and self.key_id != _compute_key_id()

    def contains(self, texts: Sequence[str]) -> Array:
        """Return a (text_count,) mask of the `texts` that are in the set, or collide by chance.

        The mask is all false if `has_key_mismatch`.
        """
        if self.has_key_mismatch:
            return np.zeros(len(texts), bool)
        salt = _derive_key("salt") if self.key_id else 0
        return np.isin(compute_fingerprints(texts, salt) % self.slot_count, self.occupied_slots)

    def estimate_overlap(self, texts: Sequence[str]) -> int:
        """Estimate how many of `texts` are in the set. Return 0 if chance explains the matches."""
        distinct_texts = list(set(texts))
        chance = len(self.occupied_slots) / self.slot_count
        match_count = int(self.contains(distinct_texts).sum())
        if binom.sf(match_count - 1, len(distinct_texts), chance) > _SIGNIFICANCE_LEVEL:
            return 0
        return round(len(texts) * (match_count / len(distinct_texts) - chance) / (1 - chance))


def _compute_key_id() -> str:
    """Return a short identifier of the user's secret key that does not reveal the key."""
    return _derive_key("id")[:8]

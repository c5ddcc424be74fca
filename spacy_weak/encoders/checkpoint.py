"""Access to a checkpoint's files: in a directory, in the hub's local cache, or on the hub."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, hf_hub_download, metadata_load, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError

from ..errors import InputError

DOWNLOAD_HINT = (
    "The first use of a hub model needs a network connection: connect and retry, or "
    "download the model elsewhere and pass its directory instead of its name."
)
# Each default model's commit, and the licence that its model card states at that commit.
PINNED_CHECKPOINTS = {
    "intfloat/e5-small-v2": ("ffb93f3bd4047442299a41ebb6fa998a38507c52", "mit"),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        "apache-2.0",
    ),
    "sentence-transformers/all-mpnet-base-v2": (
        "e8c3b32edf5434bc2275fc9bab85f82640a19130",
        "apache-2.0",
    ),
    "FacebookAI/roberta-base": ("e2da8e2f811d1448a5b465c236feacd80ffbac7b", "mit"),
    "FacebookAI/xlm-roberta-base": ("e73636d4f797dec63c3081bb6ed5c7b0bb3f2089", "mit"),
    "google-bert/bert-base-uncased": ("86b5e0934494bd15c9632b12f734a8a67f723594", "apache-2.0"),
    "google-bert/bert-base-cased": ("cd5ef92a9fb2f889e972770a36d4ed042daf221e", "apache-2.0"),
    "facebook/bart-large-mnli": ("d7645e127eaf1aefc7862fd59a17a5aa8558b8ce", "mit"),
    "cross-encoder/ms-marco-MiniLM-L6-v2": (
        "233902d25c440f23af6f7d6e94d2946bac0bee0a",
        "apache-2.0",
    ),
    "cross-encoder/nli-MiniLM2-L6-H768": ("b95119ce93d3e065de6214e38cd4a97b0f2f2c6d", "apache-2.0"),
    "MoritzLaurer/deberta-v3-base-zeroshot-v2.0": (
        "8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8",
        "mit",
    ),
    "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7": (
        "b5113eb38ab63efdd7f280f8c144ea8b13f978ce",
        "mit",
    ),
    "HuggingFaceTB/SmolLM2-135M-Instruct": (
        "12fd25f77366fa6b3b4b768ec3050bf629380bac",
        "apache-2.0",
    ),
}
MODEL_CARD_FILENAME = "README.md"
_WEIGHT_FILENAMES = ("model.safetensors", "pytorch_model.bin")
_NOTICE_FILENAMES = ("LICENSE", "LICENSE.txt", "LICENSE.md", "NOTICE", "NOTICE.txt")
_LISTING_TIMEOUT_SECONDS = 10
# Every offline load of a model whose licence files are not cached can wait this long.
_LICENCE_TIMEOUT_SECONDS = 3


@dataclass(frozen=True)
class Checkpoint:
    """The files of a pretrained model.

    name (str): A hub model's name or a directory's path.
    directory (Path): The local files. For a hub model, its snapshot in the hub's cache.
    commit (str | None): The hub commit of the snapshot, or None for a user's directory.
    """

    name: str
    directory: Path
    commit: str | None = None

    @classmethod
    def find(cls, name: str) -> Checkpoint:
        """Locate the checkpoint `name`, and download its config.json if that is not cached.

        A cached model is not checked for a newer commit, which takes minutes without a network.
        """
        if Path(name).is_dir():
            return cls(name, Path(name))
        revision = _get_pinned_commit(name)
        config_path = try_to_load_from_cache(name, "config.json", revision=revision)
        needs_download = not isinstance(config_path, str)
        if needs_download:
            config_path = hf_hub_download(name, "config.json", revision=revision)
        directory = Path(str(config_path)).parent
        checkpoint = cls(name, directory, commit=directory.name)
        if name not in PINNED_CHECKPOINTS:
            checkpoint._download_licence_files(is_online=needs_download)
        return checkpoint

    @staticmethod
    def is_cached(name: str) -> bool:
        """Return whether `name` is a directory, or a hub model whose weights are downloaded."""
        if Path(name).is_dir():
            return True
        revision = _get_pinned_commit(name)
        with suppress(ValueError):
            return any(
                isinstance(try_to_load_from_cache(name, filename, revision=revision), str)
                for filename in _WEIGHT_FILENAMES
            )
        return False

    def load[Result](self, from_pretrained: Callable[..., Result]) -> Result:
        """Call `from_pretrained` on the local files, and on the hub model if that fails.

        For a user's directory, the first failure is raised.
        """
        try:
            return from_pretrained(str(self.directory))
        except Exception:
            if self.commit is None:
                raise
        return from_pretrained(self.name, revision=self.commit)

    def get_file_path(self, filename: str) -> Path | None:
        """Return the local path of `filename`, and download the file if necessary.

        RETURNS (Path | None): None if the checkpoint has no such file. A failed download raises
            an InputError.
        """
        if (path := self.directory / filename).is_file():
            return path
        marker_path = self._get_missing_file_marker(filename)
        if self.commit is None or marker_path.exists():
            return None
        try:
            return Path(hf_hub_download(self.name, filename, revision=self.commit))
        except RemoteEntryNotFoundError:
            pass
        except Exception as error:
            if not self._is_absent_from_listing(filename):
                raise InputError(
                    f"Expected to read {filename} of the model {self.name!r}, but it is not "
                    f"cached and its download failed. {DOWNLOAD_HINT}"
                ) from error
        with suppress(OSError):
            marker_path.parent.mkdir(parents=True, exist_ok=True)
            marker_path.touch()
        return None

    def read_text(self, filename: str) -> str:
        """Return the text of a local file, or "" if it is absent. Download nothing."""
        path = self.directory / filename
        return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""

    @property
    def source(self) -> dict[str, Any]:
        """The checkpoint's `name`, `commit`, `licence` and `notice`, for a licence notice.

        `name` is None for a local directory, whose path is private.
        """
        name = self.name if self.commit else None
        licence: str | None
        if name in PINNED_CHECKPOINTS:
            licence, notice = PINNED_CHECKPOINTS[self.name][1], ""
        else:
            licence = self._read_licence()
            notice = "\n\n".join(filter(None, map(self.read_text, _NOTICE_FILENAMES)))
        return {"name": name, "commit": self.commit, "licence": licence, "notice": notice}

    def _read_licence(self) -> str | None:
        """Return the licence identifier in the model card's metadata, or None if it has none."""
        # The model works without its card, which can be missing or malformed.
        with suppress(Exception):
            match metadata_load(self.directory / MODEL_CARD_FILENAME):
                case {"license": str(licence)}:
                    return licence.lower()
        return None

    def _get_missing_file_marker(self, filename: str) -> Path:
        """Return the path at which the hub's cache records that the commit lacks `filename`."""
        return self.directory.parent.parent / ".no_exist" / self.directory.name / filename

    def _download_licence_files(self, is_online: bool) -> None:
        """Download the model card and notices, which other libraries leave out of the cache.

        The model works without them, so a failure is ignored and the next load tries again.
        is_online (bool): Whether the hub has just responded. If not, one request checks that
            first, because each download would retry for a long time without a network.
        """
        missing_filenames = [
            filename
            for filename in (MODEL_CARD_FILENAME, *_NOTICE_FILENAMES)
            if not (self.directory / filename).is_file()
            and not self._get_missing_file_marker(filename).exists()
        ]
        if missing_filenames and (is_online or self._list_files(_LICENCE_TIMEOUT_SECONDS)):
            with suppress(InputError):
                for filename in missing_filenames:
                    self.get_file_path(filename)

    def _is_absent_from_listing(self, filename: str) -> bool:
        """Return whether the hub lists the commit's files, and `filename` is not among them.

        Some mirrors return the same status for a missing file as for a failure.
        """
        filenames = self._list_files(_LISTING_TIMEOUT_SECONDS)
        return bool(filenames) and filename not in filenames

    def _list_files(self, timeout: float) -> list[str]:
        """Return the commit's filenames, or an empty list if the request fails."""
        try:
            info = HfApi().model_info(self.name, revision=self.commit, timeout=timeout)
        except Exception:
            return []
        return [file.rfilename for file in info.siblings or ()]


def _get_pinned_commit(name: str) -> str | None:
    """Return the fixed commit hash for the hub model `name`, or None if it is not pinned."""
    return PINNED_CHECKPOINTS[name][0] if name in PINNED_CHECKPOINTS else None

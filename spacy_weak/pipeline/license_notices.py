"""The licence notices for the pretrained checkpoints that a saved pipeline contains."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import srsly
from thinc.api import Model

# `spacy package` includes a file of this name, and leaves LICENSE to the pipeline's author.
NOTICES_FILE = "LICENSES_SOURCES"
_HEADING = "# Pretrained models in this pipeline, as listed by spacy-weak\n"
_LICENSE_SUFFIX = f" for the pretrained parts (see {NOTICES_FILE})"
# Distinguishes the generated entries of `sources` in meta.json from the user's.
_GENERATED_MARKER = {"listed_by": "spacy-weak"}
# The SPDX identifier for each hub licence id that has a file in license_texts/.
_SPDX_IDS = {"mit": "MIT", "apache-2.0": "Apache-2.0"}

# Descriptions of what a pipeline contains of a checkpoint.
_FROZEN_WEIGHTS = "weights and tokenizer, in another file format"
_TUNED_WEIGHTS = "weights, changed by fine-tuning, and tokenizer"
QUANTIZED_WEIGHTS = "weights, changed by conversion to ONNX and by quantization, and tokenizer"
_VOCABULARY = "vocabulary, with scores derived from it, and not its weights"


@dataclass(frozen=True)
class _CheckpointNotice:
    """The notice for one checkpoint.

    source (dict | None): `Transformer.source`, which older pipelines lack.
    contents (str): What the pipeline contains of the checkpoint.
    """

    source: dict[str, Any] | None
    contents: str

    @property
    def license_name(self) -> str:
        """The SPDX identifier of the checkpoint's licence, or else its hub id, or "unknown"."""
        hub_id = self._get_field("licence")
        return _SPDX_IDS.get(hub_id, hub_id or "unknown")

    @property
    def meta_entry(self) -> dict[str, str]:
        """The checkpoint's name, licence and any URL, as an item of `sources` in meta.json."""
        name = self._get_field("name")
        fallback = "A model from a local folder" if self.source else "A model of unrecorded origin"
        entry = {"name": name or fallback, "license": self.license_name, **_GENERATED_MARKER}
        if name:
            entry["url"] = f"https://huggingface.co/{name}/tree/{self._get_field('commit')}"
        return entry

    def format_sections(self) -> Iterator[str]:
        """Yield the Markdown section on the checkpoint, then its licence text if there is one."""
        entry = self.meta_entry
        hub_id = self._get_field("licence")
        lines = [f"## {entry['name']}", "", f"* This pipeline holds its {self.contents}."]
        if "url" in entry:
            lines.append(f"* Source: {entry['url']}")
        if not hub_id:
            lines.append("* Its licence is unknown. Find it out before you share this pipeline.")
        else:
            lines.append(f"* Licence, as its model card states: {self.license_name}")
            if hub_id not in _SPDX_IDS:
                lines.append("* Check that licence's terms before you share this pipeline.")
        notice = self._get_field("notice").rstrip()
        lines += ["", notice] if notice else ["* No copyright or notice file came with it."]
        yield "\n".join(lines) + "\n"
        if spdx_id := _SPDX_IDS.get(hub_id):
            text_file = files("spacy_weak.pipeline") / "license_texts" / f"{spdx_id}.txt"
            yield f"## The {spdx_id} licence\n\n{text_file.read_text('utf-8')}"

    def _get_field(self, key: str) -> str:
        """Return the checkpoint's provenance field `key`, such as "licence", or "" if unset."""
        return (self.source or {}).get(key) or ""


def write_notices(directory: Path, model: Model, frozen_contents: str = _FROZEN_WEIGHTS) -> None:
    """List the model's checkpoints in meta.json and LICENSES_SOURCES, keeping the user's text.

    directory (Path): The pipeline's directory, in which spaCy has just written meta.json.
    frozen_contents (str): What the pipeline contains of a frozen encoder.
    """
    meta_path = directory / "meta.json"
    if not meta_path.is_file():
        return
    meta_json = meta_path.read_text("utf-8")
    # spaCy ends the file without a newline, and this function with one. So a newline means that
    # another component wrote the generated entries during this save. Without one, they are from
    # an earlier save, and the model may have changed since.
    append = meta_json.endswith("\n")
    notices = _collect_notices(model, frozen_contents)
    meta = srsly.json_loads(meta_json)
    _update_meta(meta, notices, append=append)
    meta_path.write_text(srsly.json_dumps(meta, indent=2) + "\n", "utf-8")
    _update_notices_file(directory / NOTICES_FILE, notices, append=append)


def read_user_notices(path: Path) -> str:
    """Return the user-written text at the top of the licence notices file at `path`.

    The generated notices are excluded. Return "" if the file does not exist.
    """
    return _read_notices(path).partition(_HEADING)[0].strip()


def _read_notices(path: Path) -> str:
    """Return the text of the file at `path`, or "" if there is no such file."""
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""


def _collect_notices(model: Model, frozen_contents: str) -> list[_CheckpointNotice]:
    """Return a licence notice for each pretrained checkpoint that `model` contains.

    These are its frozen encoders, its fine-tuned encoders and the sources of its vocabularies.
    """
    nodes = list(model.walk())
    notices = [
        _CheckpointNotice(source, frozen_contents)
        for node in nodes
        for shim in node.shims
        for source in getattr(shim, "sources", ())
    ]
    notices += [
        _CheckpointNotice(source, _TUNED_WEIGHTS)
        for node in nodes
        for source in getattr(node, "tuned_sources", ())
    ]
    for node in nodes:
        source = node.attrs.get("vocabulary_source")
        if source and all(notice.source != source for notice in notices):
            notices.append(_CheckpointNotice(source, _VOCABULARY))
    return notices


def _update_meta(meta: dict[str, Any], notices: list[_CheckpointNotice], *, append: bool) -> None:
    """Add the checkpoints in `notices` to `sources` in the meta.json dict `meta`, in place.

    Earlier generated sources are kept only if `append`. Also set `license`, unless the user did.
    """
    # spaCy accepts names or records, but not both in one list.
    sources = [
        {"name": entry} if isinstance(entry, str) else entry for entry in meta.get("sources") or []
    ]
    if not append:
        sources = [entry for entry in sources if not _is_generated(entry)]
    for notice in notices:
        if notice.meta_entry not in sources:
            sources.append(notice.meta_entry)
    if sources or "sources" in meta:
        meta["sources"] = sources
    if not meta.get("license") or meta["license"].endswith(_LICENSE_SUFFIX):
        names = sorted({entry["license"] for entry in sources if _is_generated(entry)})
        meta["license"] = " AND ".join(names) + _LICENSE_SUFFIX if names else ""


def _update_notices_file(path: Path, notices: list[_CheckpointNotice], *, append: bool) -> None:
    """Rewrite the licence notices file at `path`: the user's text, followed by `notices`.

    Earlier generated notices are kept only if `append`. Delete the file if it would be empty.
    """
    user_text, _, generated_text = _read_notices(path).partition(_HEADING)
    if not append:
        generated_text = ""
    for notice in notices:
        for section in notice.format_sections():
            if section not in generated_text:
                generated_text += f"\n{section}"
    if generated_text:
        preamble = user_text.rstrip() + "\n\n" if user_text.strip() else ""
        path.write_text(preamble + _HEADING + generated_text, "utf-8")
    elif user_text:
        path.write_text(user_text, "utf-8")
    else:
        path.unlink(missing_ok=True)


def _is_generated(entry: dict[str, str]) -> bool:
    """Return whether spacy-weak, not the user, added this entry of `sources` in meta.json."""
    return _GENERATED_MARKER.items() <= entry.items()

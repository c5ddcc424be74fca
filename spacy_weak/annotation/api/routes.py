"""The routes that the annotation page's script requests."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, get_args

from flask import Flask, abort, request

from ...errors import InputError
from ...text.doc_utils import remove_surrogates
from .. import label_edits
from ..retraining_loop import RetrainingLoop
from ..session import ConflictMode
from .serializers import (
    serialize_groups,
    serialize_history,
    serialize_hits,
    serialize_labels,
    serialize_progress,
    serialize_session,
)
from .text_search import TextSearch

# Each label edit's function, and the request fields that are its arguments.
_LABEL_EDITS: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {
    "add": (label_edits.add_label, ("name", "description")),
    "describe": (label_edits.update_label, ("name", "new_name", "description")),
    "merge": (label_edits.merge_labels, ("name", "into")),
    "delete": (label_edits.delete_label, ("name",)),
}


def register_routes(app: Flask, loop: RetrainingLoop, nonce: str) -> None:
    """Add the API's routes. `nonce` is that of the page's content security policy."""
    _register_queries(app, loop)
    _register_answer_actions(app, loop)
    _register_label_actions(app, loop)

    @app.post("/finish")
    def finish() -> dict[str, Any]:
        """Wait until the model is saved, and return the summary, next steps and HTML report."""
        lines = loop.finish()
        # The server is about to stop, so the page opens the report as a blob, under its own policy.
        report_html = loop.trainer.report_path.read_text("utf-8")
        for tag in ("script", "style"):
            report_html = report_html.replace(f"<{tag}>", f'<{tag} nonce="{nonce}">')
        steps = list(map(asdict, loop.trainer.next_steps))
        return {"lines": lines, "steps": steps, "report_html": report_html}


def _register_queries(app: Flask, loop: RetrainingLoop) -> None:
    """Add the GET routes."""
    session = loop.session
    search = TextSearch(session.texts)

    @app.get("/state")
    def get_state() -> dict[str, Any]:
        """Reload the answer sheet if it changed, and return the annotation page's JSON state."""
        with session.lock:
            session.reload_sheet()
            return _serialize_state(loop)

    @app.get("/groups")
    def get_groups() -> dict[str, Any]:
        """Return JSON for the text clusters that may need a new label."""
        with session.lock:
            return serialize_groups(session)

    @app.get("/search")
    def search_texts() -> dict[str, Any]:
        """Return JSON for one page of the texts that match the `query` parameter."""
        query = request.args.get("query", "")
        indices = search.find_texts(query)
        with session.lock:
            return serialize_hits(session, indices, query, request.args.get("page", 0, int))

    @app.get("/history")
    def get_history() -> dict[str, Any]:
        """Return JSON for one page of the answers, or of those with the `label` parameter."""
        page_index = request.args.get("page", 0, int)
        with session.lock:
            return serialize_history(session, request.args.get("label"), page_index)

    @app.get("/progress")
    def get_progress() -> dict[str, Any]:
        """Return JSON for the accuracy curve and each label's counts."""
        with session.lock:
            return serialize_progress(session)

    @app.get("/answers")
    def get_answers() -> dict[str, Any]:
        """Return the current answer for each valid text index in the `number` parameters."""
        indices = request.args.getlist("number", int)
        with session.lock:
            valid_indices = (index for index in indices if 0 <= index < len(session.texts))
            return {"answers": {index: session.get_answer(index) for index in valid_indices}}


def _register_answer_actions(app: Flask, loop: RetrainingLoop) -> None:
    """Add the POST routes that change answers."""
    session = loop.session

    @app.post("/answer")
    def record_answer() -> dict[str, Any]:
        """Save the request's `names` as the answer for its `numbers`, and return the page state."""
        valid_indices = range(len(session.texts))
        indices = _get_field("numbers", lambda value: _is_list_of(value, int, valid_indices))
        names = _get_field("names", lambda value: value is None or _is_list_of(value, str))
        on_conflict = request.get_json().get("on_conflict", "refuse")
        if on_conflict not in get_args(ConflictMode):
            abort(400, "Expected a valid `on_conflict` in the request. Reload the page.")
        with session.lock:
            session.record_answer(indices, names, on_conflict)
            return _serialize_state(loop)

    @app.post("/correction")
    def correct_answer() -> dict[str, Any]:
        """Replace the answer of the sheet's row `key` by `names`, and return the page state."""
        key = _get_field("key", lambda value: isinstance(value, str))
        names = _get_field("names", lambda value: _is_list_of(value, str))
        with session.lock:
            session.correct_answer(key, names)
            return _serialize_state(loop)

    @app.post("/sampling")
    def set_sampling() -> dict[str, Any]:
        """Set whether every question is from the random sample, and return the page state."""
        asks_only_random = _get_field("only_random", lambda value: isinstance(value, bool))
        with session.lock:
            session.set_sampling(asks_only_random=asks_only_random)
            return _serialize_state(loop)

    @app.post("/undo")
    def undo() -> dict[str, Any]:
        """Undo the last action and return the page state. Raise `InputError` if `step` is stale."""
        with session.lock:
            if _get_field("step", lambda value: isinstance(value, int)) != session.revision:
                raise InputError("Another tab has answered since, so nothing was undone.")
            session.undo()
            return _serialize_state(loop)


def _register_label_actions(app: Flask, loop: RetrainingLoop) -> None:
    """Add the POST routes that change labels."""
    session = loop.session

    @app.post("/labels/confirm")
    def confirm_labels() -> dict[str, Any]:
        """End the review of the discovered labels, and return the page state."""
        with session.lock:
            session.confirm_labels()
            return _serialize_state(loop)

    @app.post("/labels/<any(add, describe, merge, delete):edit_name>")
    def edit_labels(edit_name: str) -> dict[str, Any]:
        """Apply the label edit `edit_name` with the request's fields, and return the page state."""
        edit, keys = _LABEL_EDITS[edit_name]
        values = [
            remove_surrogates(_get_field(key, lambda value: isinstance(value, str))) for key in keys
        ]
        with session.lock:
            session.edit_labels(lambda labels: edit(labels, *values))
            return _serialize_state(loop)


def _serialize_state(loop: RetrainingLoop) -> dict[str, Any]:
    """Return the annotation page's JSON state: question, accuracy and training status.

    The labels are included only if the client's version is stale. The caller holds the lock.
    """
    session = loop.session
    state = serialize_session(session) | {"status": loop.status, "fit_count": loop.fit_count}
    # There may be thousands of labels, so they are sent only when they have changed.
    version = str(hash((session.labels, session.is_reviewing_labels)))
    if request.args.get("labels") != version:
        state["labels"] = serialize_labels(session) | {"version": version}
    return state


def _get_field(key: str, is_valid: Callable[[Any], bool]) -> Any:
    """Return the field `key` of the request's JSON body, or abort with 400 if it is invalid."""
    body = request.get_json()
    if not isinstance(body, dict) or key not in body or not is_valid(body[key]):
        abort(400, f"Expected a valid `{key}` in the request. Reload the page.")
    return body[key]


def _is_list_of(values: Any, item_type: type, allowed: range | None = None) -> bool:
    """Return whether `values` is a list of `item_type`, with every item in `allowed` if set."""
    return isinstance(values, list) and all(
        isinstance(value, item_type) and (allowed is None or value in allowed) for value in values
    )

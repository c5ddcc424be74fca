"""The `method` setting: validated when a component is created, and resolved only for a fit."""

from typing import TYPE_CHECKING, Any

from spacy.util import registry

from ..errors import InputError, format_error, format_values

if TYPE_CHECKING:
    from ..methods.task import Method

_CLASS_NAMES = (
    *("Auto", "XClass", "PromptClass", "Pet", "IPet", "LabelDesc", "Entailment", "TaxoClass"),
    *("Micol", "WeSTClass", "ConWea", "LotClass", "SSTuning", "ZeroGen", "SuperGen", "FewGen"),
)
# Maps each short name to its entry point in setup.cfg.
BUILT_IN_METHODS = {name.lower(): f"spacy-weak.{name}.v1" for name in _CLASS_NAMES}
# Replaces "@misc" in a saved config, where spaCy would look the function up on loading.
_DEFERRED_KEY = "registered"


def check_method(setting: Any) -> None:
    """Raise an InputError unless `setting` is a method, or the name or config of one."""
    is_deferred = isinstance(setting, dict) and _DEFERRED_KEY in setting
    if callable(setting) or is_deferred or _get_built_in_name(setting):
        return
    if not isinstance(setting, str) or not registry.has("misc", setting):
        raise InputError(
            f"Expected `method` to be one of {format_values(BUILT_IN_METHODS)} or a registered "
            f"function, but got {setting!r}. Choose one of those."
        )


def resolve_method(setting: Any) -> "Method":
    """Return the method that `setting` names, importing its code. A callable is returned as is."""
    check_method(setting)
    if callable(setting):
        return setting
    if isinstance(setting, str):
        return registry.get("misc", _get_built_in_name(setting) or setting)()
    block = _rename_key(setting, _DEFERRED_KEY, "@misc")
    try:
        return registry.resolve({"method": block})["method"]
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Expected to fit with the method {block['@misc']!r}, but could not make it: "
            f"{format_error(error)}. Import the code that registers it, or pass --code."
        ) from error


def defer_method_setting(setting: Any) -> Any:
    """Return `setting` with each registry reference moved under the key "registered".

    spaCy does not resolve that key, so the saved config loads without the method's code. A built-in
    short name or a `${variable}` is returned unchanged.
    """
    is_custom_name = isinstance(setting, str) and not _get_built_in_name(setting)
    if is_custom_name and not setting.startswith("${"):
        return {_DEFERRED_KEY: setting}
    return _rename_key(setting, "@misc", _DEFERRED_KEY)


def _get_built_in_name(setting: Any) -> str | None:
    """Map a built-in method's short name to its registry name: "auto" to "spacy-weak.Auto.v1".

    Return None for any other `setting`.
    """
    return BUILT_IN_METHODS.get(setting.strip().lower()) if isinstance(setting, str) else None


def _rename_key(block: Any, old_key: str, new_key: str) -> Any:
    """Return a copy of `block` with `old_key` renamed at every depth."""
    if not isinstance(block, dict):
        return block
    return {
        new_key if key == old_key else key: _rename_key(value, old_key, new_key)
        for key, value in block.items()
    }

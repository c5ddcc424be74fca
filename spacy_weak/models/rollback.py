"""Restoring a model's state after a failed fit."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from thinc.api import Model


@contextmanager
def roll_back_on_error(model: Model) -> Iterator[None]:
    """Restore every node of `model` if the block raises, including on KeyboardInterrupt.

    Only references are recorded, so no weights are copied. `Student.fit` must therefore
    replace arrays and encoders, and never modify them in place.
    """
    with ExitStack() as rollback:
        for node in model.walk():
            params = {
                name: node.get_param(name) if node.has_param(name) else None
                for name in node.param_names
            }
            rollback.callback(_restore_node, node, params, list(node.layers))
            instance_dicts = [getattr(owner, "__dict__", {}) for owner in (node, *node.shims)]
            for mapping in (node.attrs, *instance_dicts):
                rollback.callback(_restore_dict, mapping, dict(mapping))
        yield
        rollback.pop_all()


def _restore_node(node: Model, params: dict[str, Any], layers: list[Model]) -> None:
    """Reset the parameters and child layers of the thinc model `node` to the saved ones."""
    for name, value in params.items():
        node.set_param(name, value)
    node.layers[:] = layers


def _restore_dict(mapping: dict[str, Any], snapshot: dict[str, Any]) -> None:
    """Replace the contents of `mapping` with those of `snapshot`, in place."""
    mapping.clear()
    mapping.update(snapshot)

"""Removing the quotes that `spacy project run` leaves on arguments on Windows."""

import re
from typing import Any

from typer.core import TyperCommand

_QUOTED_ARGUMENT = re.compile(r'"([^"]*)"')
# The value of a config override is JSON, so its quotes must stay.
_CONFIG_OVERRIDE = re.compile(r"--\w+\.[^=]*")


class ProjectStep(TyperCommand):
    """A command that project.yml runs with quoted arguments.

    Paths with spaces need quotes. On Windows, weasel splits at them but does not remove them.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Remove each argument's enclosing double quotes, except from a config override's value."""
        unquoted_args = []
        for previous, argument in zip(["", *args], args, strict=False):
            match = _QUOTED_ARGUMENT.fullmatch(argument)
            is_override_value = _CONFIG_OVERRIDE.fullmatch(previous)
            unquoted_args.append(match[1] if match and not is_override_value else argument)
        return super().parse_args(ctx, unquoted_args)

"""The `weak cache` command."""

from typing import Annotated

import typer
from typer import Option

from .common.error_handling import handle_cli_errors

BYTES_PER_MIB = 2**20


def cache(
    clear: Annotated[bool, Option("--clear", help="Delete all cached encodings.")] = False,
) -> None:
    """Show the location and size of the encoding cache."""
    from ..encoders.runtime.cache import (
        CACHE_VARIABLE,
        clear_cache,
        get_cache_directory,
        get_cache_limit,
        list_cache_files,
    )

    with handle_cli_errors():
        directory = get_cache_directory()
        if directory is None:
            typer.echo(f"The cache is turned off by {CACHE_VARIABLE}.")
            return
        used_mib = sum(path.stat().st_size for path in list_cache_files(directory)) / BYTES_PER_MIB
        if clear:
            clear_cache(directory)
            typer.echo(f"Cleared {used_mib:,.1f} MiB from {directory}.")
        else:
            max_mib = get_cache_limit() / BYTES_PER_MIB
            typer.echo(
                f"The cache in {directory} holds {used_mib:,.1f} MiB of at most {max_mib:,.0f}."
            )

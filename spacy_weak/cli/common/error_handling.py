"""Reporting expected errors and interrupts as a message and an exit code, with no traceback."""

import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from configparser import Error as ConfigParserError
from contextlib import contextmanager
from typing import Any

import typer
from click import ClickException
from thinc.api import ConfigValidationError

from ...errors import DISK_FULL_ERRNOS, InputError

_USER_ERRORS = (InputError, ConfigValidationError, ConfigParserError, ClickException, OSError)


@contextmanager
def _interrupt_on_sigterm() -> Iterator[None]:
    """Make SIGTERM raise `KeyboardInterrupt` in this context. Do nothing off the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Print "Warning: <message>" to stderr, as a replacement for `warnings.showwarning`."""
    typer.echo(f"Warning: {message}", err=True)


@contextmanager
def handle_cli_errors() -> Iterator[None]:
    """Print warnings and user errors to stderr. Exit with 1 on an error, or 130 on an interrupt."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape characters that the terminal cannot encode, instead of failing.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _interrupt_on_sigterm(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Prevent a second error when Python flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        typer.echo("Stopped. No file is half written, and a fit resumes from its cache.", err=True)
        raise typer.Exit(130) from None
    except _USER_ERRORS as error:
        message = str(error).strip()
        if isinstance(error, OSError) and error.filename:
            message = f"Could not use '{error.filename}': {error.strerror}. Check that path."
        elif isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
            message = f"{error.strerror}. Free some space, or set TMPDIR to a larger disk."
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(1) from None

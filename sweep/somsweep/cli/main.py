"""The ``somsweep`` command: finds its subcommands, and turns errors into exit statuses."""

import importlib
import logging
import os
import pkgutil
import signal
import sys
from typing import Any

import click

from somcore.errors import InputError
from somsweep.cli import commands
from somsweep.engine.errors import Stopped


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    """Each module of `commands` holds one command, named ``command``."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{commands.__name__}.{cmd_name}").command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        ctx.meta["somsweep.arguments"] = list(args)  # So that a page can say how it was made.
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise BadInput(str(error)) from None
        except Stopped as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt as interrupt:
            click.echo("\nInterrupted. Finished work is kept.", err=True)
            raise SystemExit(128 + next(iter(interrupt.args), signal.SIGINT)) from None


class _Messages(logging.Handler):
    """Looks up standard error each time, so that messages scroll above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def _interrupt(number: int, frame: object) -> None:
    raise KeyboardInterrupt(number)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="somsweep")
def main() -> None:
    """Sweep self-organizing maps of biological sequences, and keep what survives the sweep."""
    signal.signal(signal.SIGTERM, _interrupt)
    # Idle threads of OpenBLAS otherwise spin for 2^28 cycles each, from NumPy's import on.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    logging.basicConfig(format="%(message)s", handlers=[_Messages()])
    for package in ("somcore", "somsweep"):
        logging.getLogger(package).setLevel(logging.INFO)

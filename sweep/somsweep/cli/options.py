"""Options that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]
Pairs = Iterable[Any]  # Of a name and a value each.


def _by_axis(pairs: Pairs) -> dict[str, list[str]]:
    """A `Selection`, in which the values of an axis that is named twice add up."""
    selection: dict[str, list[str]] = {}
    for axis, values in pairs:
        selection.setdefault(axis, []).append(values)
    return selection


def pairs(
    *names: str, metavar: str, example: str, help: str, collect: Callable[[Pairs], Any] = dict
) -> Callable[[Command], Command]:
    """A repeatable NAME=VALUE option. The command gets ``collect`` of its pairs."""

    def split(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
        for text in given:
            if not all(map(str.strip, text.partition("="))):
                raise click.BadParameter(f"{text!r}: write {metavar}, such as {example}")
        return collect(tuple(map(str.strip, text.split("=", 1))) for text in given)

    return click.option(*names, multiple=True, metavar=metavar, callback=split, help=help)


def labels(name: str, *, help: str) -> Callable[[Command], Command]:
    """A repeatable AXIS=VALUES option. The command gets a `Selection`."""
    example = "k=8,10 or seed=0..4"
    return pairs(name, metavar="AXIS=VALUES", example=example, help=help, collect=_by_axis)


selection = labels(
    "--sel", help="Only these labels: k=8,10 or seed=0..4 or 'dataset=ecoli/*'. Repeatable."
)

out = click.option(
    "-o",
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The folder for the results.",
)


def _folder_or_url(context: click.Context, argument: click.Parameter, text: str) -> Path | str:
    return text if "://" in text else Path(text)


results = click.argument("results", metavar="DIR", type=click.Path(), callback=_folder_or_url)


def _tls_file(name: str, setting: str) -> Callable[[Command], Command]:
    def configure(context: click.Context, option: click.Parameter, path: str | None) -> None:
        if path:
            import dask

            context.with_resource(dask.config.set({f"distributed.comm.tls.{setting}": path}))

    kind = click.Path(exists=True, dir_okay=False)
    text = f"That cluster's {name.replace('-', ' ')}."
    return click.option(
        f"--tls-{name}", type=kind, callback=configure, expose_value=False, help=text
    )


_PLACEMENT = [
    click.option(
        "--workers",
        metavar="N",
        type=click.IntRange(min=0),
        help="Cells at a time on this machine (default: one a core). 0 stays in this process.",
    ),
    click.option(
        "--cluster",
        metavar="PROFILE.toml|local",
        type=click.Path(path_type=Path),
        help="Submit jobs to the batch cluster of this profile, or start a Dask cluster here.",
    ),
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="Use a Dask cluster that is running already, such as tls://node7:8786.",
    ),
    _tls_file("ca-file", "ca-file"),
    _tls_file("cert", "client.cert"),
    _tls_file("key", "client.key"),
]


paths = pairs(
    "--path",
    "paths",
    metavar="NAME=DIR",
    example="data=~/promoters",
    help="Another value for one of the spec's [paths].",
)


def placement(command: Command) -> Command:
    """Where cells run: the command gets ``workers``, ``cluster`` and ``scheduler`` for `run`."""
    for option in reversed(_PLACEMENT):
        command = option(command)
    return command

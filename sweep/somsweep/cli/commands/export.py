from pathlib import Path
from typing import Any

import click

from somsweep.cli import analysis_options, options


@click.command()
@click.argument("what")
@options.results
@options.selection
@click.option(
    "--pick",
    type=click.Choice(["top", "best"]),
    help=f"For pooled and sites, only this pick. {analysis_options.PICK_HELP}",
)
@analysis_options.candidates
@click.option(
    "-o",
    "--out",
    "path",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Write to this .csv, .tsv, .parquet or .nc file, instead of printing. For code, a folder.",
)
@click.option(
    "--format",
    type=click.Choice(["csv", "tsv", "parquet", "netcdf"], case_sensitive=False),
    help="Default: as the file's suffix says, or csv when printing.",
)
def command(
    what: str, results: Path, path: Path | None, format: str | None, sel: Any, **how: Any
) -> None:
    """Export a sweep's results as tidy CSV or Parquet, or as NetCDF.

    \b
    WHAT has a row for each:
      cells       computed cell, with its status, time and scalar results
      candidates  candidate motif of each cell
      pooled      run, which pools all k, and pick
      sites       predicted site, 0-based and half-open
    or it names another table or an array of the cube, such as matrix or key.
    `cube` is all of it, as NetCDF. `code` is the spec and your source as
    they were when the cells ran, as a folder that runs.

    \b
    Examples:
      somsweep export pooled demo > pooled.csv
      somsweep export sites demo --pick top --sel dataset=strong
      somsweep export cells demo -o cells.parquet
      somsweep export cube demo -o demo.nc
      somsweep export code results -o shared
    """
    from somsweep.analysis.cells import select
    from somsweep.engine.sources import export_code
    from somsweep.workflows.export import tidy_frames
    from somsweep.workflows.export_files import delimited, export_file

    if what == "code" and not format:
        if path is None:
            raise click.UsageError("code is written to a folder; add -o FOLDER")
        click.echo(f"Wrote {len(export_code(results, path))} files to {path}.", err=True)
    elif path is not None:
        export_file(results, path, what, format=format, sel=sel, **how)
    elif format in ("parquet", "netcdf") or what == "cube":
        raise click.UsageError("that cannot be printed; add -o FILE")
    else:
        for text in delimited(tidy_frames(select(results, sel), what, **how), format or "csv"):
            click.echo(text, nl=False)

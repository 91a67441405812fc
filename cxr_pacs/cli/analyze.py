"""`cxr-pacs analyze`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Exit, Option

from cxr_pacs.cli import options
from cxr_pacs.cli.image_paths import image_paths
from cxr_pacs.cores import usable_cores

_Item = TypeVar("_Item")


def analyze(
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="DICOM, PNG or JPEG files, or folders of them.")
    ],
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON per file.")] = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Also write the SRs and summary images here."),
    ] = None,
    model: options.Model = None,
    device: options.Device = None,
    workers: Annotated[
        int | None, Option(help="Files read at once. [default: one per core, up to 8]")
    ] = None,
    config: options.Config = None,
) -> None:
    """Score files or folders, with no service and no database. Exits with 1 if any file failed."""
    from cxr_pacs.cli.analyze_print import JsonLines, Tables
    from cxr_pacs.inference.assessment import Status
    from cxr_pacs.inference.assessor import Assessor
    from cxr_pacs.settings import load_settings

    settings = load_settings(config, model=model, device=device, workers=workers)
    files = image_paths(paths)
    assessor = Assessor(
        settings.model,
        device=settings.device,
        decoders=settings.workers or usable_cores(),
        min_age=settings.min_age,
        report_tuberculosis=settings.report_tuberculosis,
        pictures=output is not None and settings.summary_image,
    )
    results: Iterable = zip(files, assessor.assess_many(files), strict=True)
    if output is not None:
        from cxr_pacs.cli.analyze_output import ResultFolder

        folder = ResultFolder(output, files)
        results = folder.written(results)
    # JSON that scrolls up the terminal shows its own progress.
    if len(files) > 1 and sys.stderr.isatty() and not (as_json and sys.stdout.isatty()):
        results = _with_progress(results, len(files))
    printer = JsonLines() if as_json else Tables(len(files))
    any_failed = False
    for path, assessment in results:
        printer.add(path, assessment)
        any_failed |= assessment.status is Status.FAILED
    printer.finish()
    if output is not None:
        print(folder.account(), file=sys.stderr)
    raise Exit(int(any_failed))


def _with_progress(items: Iterable[_Item], total: int) -> Iterator[_Item]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        yield from progress.track(items, total, description="Analyzing")

"""`cxr-pacs model evaluate`, `calibrate` and `check-maps`: the commands that hold a model against labels."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cxr_pacs.cli import model_options as shared
from cxr_pacs.cli import options
from cxr_pacs.cli.model_show import print_evaluation, print_saved


def evaluate(
    data: shared.Data,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for evaluation.json and evaluation.html.")
    ] = Path(),
    resamples: Annotated[int, Option(min=20, max=100_000, help="For the intervals.")] = 1000,
    uncertain: shared.Uncertain = "ones",
    only: shared.Only = None,
    images: shared.Images = None,
    ignored: shared.Ignored = None,
    model: options.Model = None,
    device: options.Device = None,
    threads: shared.Threads = None,
    config: options.Config = None,
) -> None:
    """Measure a model on labelled images. Writes JSON and one HTML page."""
    from cxr_pacs.training.datasets import Purpose, Reading, read_cases

    bundle = shared.load_bundle(model, config)
    cases = read_cases(
        data, Purpose.TEST, Reading(uncertain, only, images, bundle.manifest.findings, ignored or ())
    )
    with shared.extra("torch"):
        from cxr_pacs.training.evaluation_page import write_evaluation

    print_evaluation(
        write_evaluation(bundle, cases, resamples, out, shared.hardware(device, threads, config))
    )
    print(f"Wrote {out / 'evaluation.json'} and {out / 'evaluation.html'}")


def calibrate(
    data: shared.Data,
    out: shared.Out,
    sensitivity: shared.Sensitivity = None,
    specificity: shared.Specificity = None,
    finding: Annotated[
        list[str] | None, Option(metavar="NAME", help="Refit only this finding. May be repeated.")
    ] = None,
    uncertain: shared.Uncertain = "ones",
    only: shared.Only = None,
    images: shared.Images = None,
    ignored: shared.Ignored = None,
    model: options.Model = None,
    device: options.Device = None,
    threads: shared.Threads = None,
    config: options.Config = None,
) -> None:
    """Refit probabilities and thresholds to your own images, as a new version of the bundle.

    With no sensitivity or specificity, thresholds are set together to flag at most 15% of normal films.
    """
    from cxr_pacs.training.datasets import Purpose, Reading, read_cases
    from cxr_pacs.training.thresholds import Target

    target, bundle = Target(sensitivity, specificity), shared.load_bundle(model, config)
    cases = read_cases(
        data, Purpose.LEARN, Reading(uncertain, only, images, bundle.manifest.findings, ignored or ())
    )
    with shared.extra("torch"):
        from cxr_pacs.training.recalibrate import recalibrate

    keys = shared.finding_keys(finding)
    print_saved(recalibrate(bundle, cases, target, keys, out, shared.hardware(device, threads, config)))


def check_maps(
    boxes: Annotated[Path, Argument(help="NIH's BBox_List_2017.csv, beside its images.")],
    out: shared.Out,
    model: options.Model = None,
    device: options.Device = None,
    threads: shared.Threads = None,
    config: options.Config = None,
) -> None:
    """Measure heat maps against radiologists' boxes, and turn on those that hit at least half the time."""
    from cxr_pacs.training.pointing import check_maps

    print_saved(
        check_maps(shared.load_bundle(model, config), boxes, out, shared.hardware(device, threads, config))
    )

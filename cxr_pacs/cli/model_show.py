"""`cxr-pacs model show`, and the tables that the other `model` commands end with."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cxr_pacs import DISCLAIMER
from cxr_pacs.cli import options
from cxr_pacs.cli.model_options import load_bundle

if TYPE_CHECKING:
    from cxr_pacs.inference.bundle import Bundle
    from cxr_pacs.inference.manifest import FindingSpec, Step
    from cxr_pacs.training.evaluation import Evaluation


def show(
    as_json: Annotated[bool, Option("--json", help="Print the whole manifest.")] = False,
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Check a model's files, and say what it assesses, how well, and how it was made."""
    bundle = load_bundle(model, config)
    bundle.verify()
    if as_json:
        print(bundle.manifest.model_dump_json(indent=1))
        return
    print(f"{bundle.name} {bundle.version}, {bundle.manifest.input_size} px, in {bundle.folder}")
    _print_findings(bundle)
    for step in bundle.manifest.history:
        _print_step(step)
    print(DISCLAIMER)


def print_saved(bundle: "Bundle") -> None:
    _print_findings(bundle)
    _print_step(bundle.manifest.history[-1])
    print(f"Saved {bundle.name} {bundle.version}. To use it: --model {bundle.folder}")


def print_evaluation(evaluation: "Evaluation") -> None:
    rows = (
        (
            key,
            str(result.positives),
            str(result.auroc or "-"),
            *(
                _share(figure.value if figure else None)
                for figure in (result.sensitivity, result.specificity)
            ),
            "" if result.status == "assessed" else result.status,
        )
        for key, result in evaluation.findings.items()
    )
    _print_table(("Finding", "Cases", "AUROC (95% interval)", "Sens.", "Spec.", ""), rows)
    overall = evaluation.overall
    print(f"Mean AUROC on {overall.images} images: {overall.mean_auroc or 'not evaluable'}")
    print(f"Normal films with any flag: {overall.normals_flagged or 'not evaluable'}")


def _print_findings(bundle: "Bundle") -> None:
    from cxr_pacs.inference.classifier import UNCALIBRATED

    specs = bundle.manifest.findings
    titles = ("Finding", "Threshold", "Cases", "AUROC", "Sens.", "Spec.", "")
    _print_table(titles, (_finding_row(key, spec) for key, spec in specs.items()))
    print("Cases, AUROC, sensitivity and specificity are from validation.")
    for key, spec in specs.items():
        if spec.withheld:
            print(f"{key} is not assessed: {spec.withheld}.")
    if not all(spec.calibrated or spec.withheld for spec in specs.values()):
        print(f"{UNCALIBRATED} See `cxr-pacs model calibrate`.")


def _finding_row(key: str, spec: "FindingSpec") -> list[str]:
    from cxr_pacs.inference.classifier import NO_FINDING

    figures, seen = ["-"] * 4, spec.validation
    if seen:
        figures = [str(seen.positives), *map(_share, (seen.auroc, seen.sensitivity, seen.specificity))]
    if spec.withheld or key == NO_FINDING:
        return [key, "-", *figures, "not assessed" if spec.withheld else "never flagged"]
    return [key, _share(spec.threshold), *figures, "heat map" if spec.heat_map else ""]


def _print_step(step: "Step") -> None:
    print(f"{step.action}: {step.images} images, {step.data}" if step.data else step.action)
    for name, estimate in step.measured.items():
        print(f"  {name}: {estimate or 'not evaluable'}")


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _print_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [titles, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *figures, note in lines:
        print("  ".join([first.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), note]).rstrip())

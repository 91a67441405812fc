"""`model calibrate`: a bundle's probabilities and thresholds, fitted again to a site's own patients."""

from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path

from cxr_pacs.errors import UserError
from cxr_pacs.inference.bundle import Bundle, check_vacant
from cxr_pacs.inference.manifest import Step
from cxr_pacs.training.calibration import Specs, fit_probabilities, set_thresholds
from cxr_pacs.training.cases import Cases
from cxr_pacs.training.progress import say
from cxr_pacs.training.scoring import Hardware, read_logits
from cxr_pacs.training.thresholds import LEAST_NORMALS, Target


def recalibrate(
    bundle: Bundle, cases: Cases, target: Target, only: Collection[str], out: Path, hardware: Hardware
) -> Bundle:
    """Refit the findings in `only`, or else every one that has enough cases."""
    check_vacant(out)
    keys = _with_enough_cases(bundle, cases, target, only)
    if target.joint and cases.normal.sum() < LEAST_NORMALS:
        raise UserError(
            f"Setting thresholds together needs {LEAST_NORMALS} normal films, and there are "
            f"{cases.normal.sum()}. Add more, or give --sensitivity or --specificity."
        )
    logits = read_logits(bundle, cases.paths, hardware)
    refitted = {
        key: fit_probabilities(bundle.manifest.findings[key], cases.column(key), logits[key]) for key in keys
    }
    specs = _withhold_uncalibrated(bundle.manifest.findings | refitted)
    if target.joint:
        # These thresholds need only normal films, so findings with few positives get new ones too.
        refitted = {key: specs[key] for key in only or cases.shared_with(specs)}
    specs |= set_thresholds(refitted, logits, cases, target)
    step = Step(action="calibrate", data=cases.source, images=len(cases), settings=asdict(target))
    return bundle.revise(out, findings=specs, history=(*bundle.manifest.history, step))


def _with_enough_cases(bundle: Bundle, cases: Cases, target: Target, only: Collection[str]) -> list[str]:
    known = bundle.manifest.findings
    if unknown := [key for key in only if key not in known]:
        raise UserError(f"The model has no finding {unknown[0]}. It has {', '.join(known)}.")
    keys = list(only) or cases.shared_with(known)
    short = {key: problem for key in keys if (problem := target.shortfall(cases.column(key)))}
    if short and (only or len(short) == len(keys)):
        raise UserError(
            "Too few cases to calibrate.\n" + "\n".join(f"  {key} {short[key]}." for key in short)
        )
    for key, problem in short.items():
        say(f"Not refitted: {key} {problem}.")
    return [key for key in keys if key not in short]


def _withhold_uncalibrated(specs: Specs) -> Specs:
    """An imported model's raw scores must not stand among probabilities."""
    return {
        key: spec
        if spec.calibrated or spec.withheld
        else spec.model_copy(update={"withheld": "not calibrated"})
        for key, spec in specs.items()
    }

"""An evaluation on disk: JSON, and one HTML page that needs no other file."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from cxr_pacs import DISCLAIMER
from cxr_pacs.errors import UserError
from cxr_pacs.findings import finding
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.training import charts
from cxr_pacs.training.cases import Cases
from cxr_pacs.training.evaluation import Evaluation, Evaluator
from cxr_pacs.training.scoring import Hardware, read_logits


def write_evaluation(
    bundle: Bundle, cases: Cases, resamples: int, out: Path, hardware: Hardware
) -> Evaluation:
    cases.shared_with(bundle.manifest.findings)
    try:
        out.mkdir(parents=True, exist_ok=True)
        evaluator = Evaluator(bundle, cases, read_logits(bundle, cases.paths, hardware), resamples)
        evaluation = evaluator.evaluate()
        (out / "evaluation.json").write_text(evaluation.model_dump_json(indent=1) + "\n", encoding="utf-8")
        (out / "evaluation.html").write_text(render_page(evaluator, evaluation), encoding="utf-8")
    except OSError as error:
        raise UserError(f"The evaluation can't be written to {out}: {error.strerror}.") from error
    return evaluation


def render_page(evaluator: Evaluator, evaluation: Evaluation) -> str:
    drawable = {
        key: scored for key, scored in evaluator.scored.items() if scored.positives and scored.negatives
    }
    thresholds = {key: result.threshold for key, result in evaluation.findings.items()}
    runs = [step.epochs for step in evaluator.bundle.manifest.history if step.epochs]
    templates = Environment(
        loader=PackageLoader("cxr_pacs.training"), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["name"] = lambda key: finding(key).name
    return templates.get_template("evaluation.html").render(
        evaluation=evaluation,
        disclaimer=DISCLAIMER,
        roc=charts.roc_curves(drawable, thresholds) if drawable else None,
        calibration=charts.calibration_curves(drawable) if drawable else None,
        training=charts.training_curves(runs) if runs else None,
    )

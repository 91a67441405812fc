"""The model card's figures from hospitals that the model never saw.

    python -m benchmarks.accuracy DATA/views.csv [--model DIR]

The table has the columns file, source, view, patient_id and labels, and rows from `openi` and `tbx11k`.
"""

import argparse
import csv
from pathlib import Path

from cxr_pacs.cli.model_show import print_evaluation
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.training.cases import Case, Cases
from cxr_pacs.training.evaluation import Evaluator
from cxr_pacs.training.metrics import bootstrap, mean
from cxr_pacs.training.scoring import Hardware, read_logits

HEADLINE = ("atelectasis", "cardiomegaly", "edema", "emphysema", "pleural_effusion")


def frontal_films(table: Path, source: str, findings: tuple[str, ...]) -> list[Case]:
    with table.open(newline="") as stream:
        rows = [
            row for row in csv.DictReader(stream) if (row["source"], row["view"]) == (source, "frontal_chest")
        ]
    return [
        Case(
            table.parent / row["file"],
            patient=row["patient_id"] or row["file"],
            labels=tuple(float(key in row["labels"].split("|")) for key in findings),
            normal=row["labels"] == "normal",
        )
        for row in rows
    ]


def report(bundle: Bundle, cases: Cases) -> Evaluator:
    print(f"\n{cases.source}")
    evaluator = Evaluator(bundle, cases, read_logits(bundle, cases.paths, Hardware()))
    evaluation = evaluator.evaluate()
    print_evaluation(evaluation)
    if result := evaluation.findings.get("tuberculosis"):
        print(f"Sensitivity {result.sensitivity}, specificity {result.specificity}")
    return evaluator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    bundle, table = Bundle.load(arguments.model), arguments.table

    findings = bundle.manifest.networks["classifier"].outputs
    openi = Cases("Open-i", findings, frontal_films(table, "openi", findings))
    scored = report(bundle, openi).scored
    five = bootstrap(
        lambda weights: {"": mean(scored[key].auroc(weights) for key in HEADLINE)}, openi.patients
    )
    print(f"Mean AUROC of {', '.join(HEADLINE)}: {five['']}")

    only = ("tuberculosis",)
    normals = [case for case in frontal_films(table, "openi", only) if case.normal]
    report(
        bundle, Cases("TBX11K against Open-i normals", only, frontal_films(table, "tbx11k", only) + normals)
    )


if __name__ == "__main__":
    main()

"""How the screen does on each training source when it has learnt without that source.

    python benchmarks/screen_sources.py DATA WORK

DATA holds views.csv and nih/. Each fold's bundle is kept in WORK, and is not trained again.
"""

from pathlib import Path

import numpy as np
import torch
import typer

from cxr_pacs.inference.assessment import View
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.screen import Screen
from cxr_pacs.training.screen_table import training_films
from cxr_pacs.training.screen_train import replace_screen

#: Sources that may share a publisher or patients leave together.
FOLDS = (
    ("hannover_covid", "scoliosis_just", "roboflow_spine"),
    ("medpix_xr", "medpix_ct_mr_us"),
    ("montgomery", "shenzhen", "kermany", "fracatlas", "multiregion_fracture", "roboflow_fracture"),
    ("nih", "knee_oa", "shoulder_implant"),
)


def main(data: Path, work: Path, steps: int = 750) -> None:
    torch.set_num_threads(1)
    films = training_films(data / "views.csv", [data / "nih"])
    print("| Source left out | View | Images | Taken | Share | Refused by the guard alone |")
    print("|---|---|--:|--:|--:|--:|")
    for fold in FOLDS:
        left_out, folder = np.isin(films.source, fold), work / fold[0]
        if not folder.exists():
            replace_screen(Bundle.load(), folder, films.where(~left_out), steps, seed=0)
        screen = Screen(Bundle.load(folder))
        for source in fold:
            for index, view in enumerate(View):
                images = films.images[(films.source == source) & (films.view == index)]
                if codes := [screen.judge(image.astype(np.float32)).reason_code for image in images]:
                    taken, guarded = codes.count(None), codes.count("unfamiliar")
                    share = taken / len(codes)
                    print(
                        f"| {source} | {view} | {len(codes)} | {taken} | {share:.1%} | {guarded} |",
                        flush=True,
                    )


if __name__ == "__main__":
    typer.run(main)

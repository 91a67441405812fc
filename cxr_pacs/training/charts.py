"""The evaluation page's charts, each as an SVG image in a data URL."""

import base64
import io
import math
from collections.abc import Callable, Mapping, Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cxr_pacs.findings import finding
from cxr_pacs.inference.manifest import Epoch
from cxr_pacs.training.metrics import Scored

INK, FAINT, MARK = "#1f5fa8", "#b8bec6", "#c2410c"
_COLUMNS = 5
#: A bin with fewer images than this is mostly noise.
_LEAST_IN_BIN = 10


def _data_url(figure: Figure) -> str:
    stream = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "cxr-pacs", "svg.fonttype": "none"}):
        figure.savefig(stream, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


def _panels(keys: Sequence[str], draw: Callable[[Axes, str], None], x_label: str, y_label: str) -> str:
    """One unit square for each finding."""
    rows = math.ceil(len(keys) / _COLUMNS)
    height = 2.3 * rows + 0.5
    figure = Figure(figsize=(11, height))
    figure.subplots_adjust(0.05, 0.55 / height, 0.99, 1 - 0.3 / height, wspace=0.3, hspace=0.3)
    for index, key in enumerate(keys):
        axes = figure.add_subplot(rows, _COLUMNS, index + 1, xlim=(0, 1), ylim=(0, 1), aspect=1)
        axes.set(xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
        axes.set_title(finding(key).name, fontsize=10)
        axes.set_xlabel(x_label if index >= len(keys) - _COLUMNS else "")
        axes.set_ylabel("" if index % _COLUMNS else y_label)
        axes.plot((0, 1), (0, 1), color=FAINT, linewidth=1)
        draw(axes, key)
    return _data_url(figure)


def roc_curves(scored: Mapping[str, Scored], thresholds: Mapping[str, float | None]) -> str:
    def draw(axes: Axes, key: str) -> None:
        axes.plot(*scored[key].roc(), color=INK)
        axes.text(0.96, 0.05, f"AUROC {scored[key].auroc():.3f}", horizontalalignment="right")
        if (threshold := thresholds[key]) is not None:
            flagged = scored[key].scores >= threshold
            point = flagged[scored[key].negative].mean(), flagged[scored[key].positive].mean()
            axes.plot(*point, "o", color=MARK, clip_on=False)

    return _panels(list(scored), draw, "1 - specificity", "Sensitivity")


def calibration_curves(scored: Mapping[str, Scored]) -> str:
    def draw(axes: Axes, key: str) -> None:
        images, expected, observed = scored[key].reliability()
        full = images >= _LEAST_IN_BIN
        axes.plot(
            expected[full] / images[full], observed[full] / images[full], "o-", color=INK, clip_on=False
        )

    return _panels(list(scored), draw, "Probability", "Share positive")


def training_curves(runs: Sequence[Sequence[Epoch]]) -> str:
    figure = Figure(figsize=(11, 2.8), layout="constrained")
    curves = {"Training loss": "loss", "Validation mean AUROC": "validation_auroc", "Crop size (px)": "size"}
    for axes, (title, name) in zip(figure.subplots(1, len(curves)), curves.items(), strict=True):
        for epochs in runs:
            axes.plot([epoch.epoch for epoch in epochs], [getattr(epoch, name) for epoch in epochs], ".-")
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("Epoch")
        axes.locator_params(axis="x", integer=True)
    return _data_url(figure)

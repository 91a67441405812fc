"""`cxr-pacs model train`, `adapt` and `import`: the commands that make new weights."""

from typing import Annotated, Literal

from typer import Argument, Option

from cxr_pacs.cli import model_options as shared
from cxr_pacs.cli import options
from cxr_pacs.cli.model_show import print_saved


def train(
    data: shared.Data,
    out: shared.Out,
    epochs: Annotated[int, Option(min=1, help="Passes over the images.")] = 30,
    minutes: Annotated[float | None, Option(help="Train for this long, in place of --epochs.")] = None,
    patience: Annotated[int, Option(min=1, help="Stop after this many late epochs with no gain.")] = 4,
    members: Annotated[int, Option(min=1, max=16, help="Networks to train and average.")] = 2,
    size: Annotated[int, Option(min=64, max=1024, help="The network's input, in pixels.")] = 224,
    batch_size: Annotated[int, Option(min=2, max=4096)] = 64,
    learning_rate: float = 3e-3,
    validation_share: Annotated[float, Option(help="The share of patients kept for validation.")] = 0.1,
    seed: shared.Seed = 0,
    name: shared.Name = "chestnet",
    finding: Annotated[
        list[str] | None, Option(metavar="NAME", help="A finding of your own in the table. May be repeated.")
    ] = None,
    uncertain: shared.Uncertain = "ones",
    only: shared.Only = None,
    images: shared.Images = None,
    ignored: shared.Ignored = None,
    device: options.Device = None,
    threads: shared.Threads = None,
    config: options.Config = None,
) -> None:
    """Train a classifier from random weights. After a kill, the same command resumes."""
    from cxr_pacs.training.datasets import Purpose, Reading, read_cases

    reading = Reading(uncertain, only, images, shared.finding_keys(finding), ignored or ())
    cases = read_cases(data, Purpose.LEARN, reading)
    with shared.extra("torch"):
        from cxr_pacs.training.recipe import Recipe
        from cxr_pacs.training.train import train

    recipe = Recipe(
        epochs, minutes, size, batch_size, learning_rate, validation_share, seed, patience, members
    )
    print_saved(train(cases, recipe, out, name, shared.hardware(device, threads, config)))


def adapt(
    data: shared.Data,
    out: shared.Out,
    finding: Annotated[
        str | None, Option(metavar="NAME", help="The finding to teach. [default: the only one in the data]")
    ] = None,
    head: Annotated[
        Literal["logistic", "svm", "forest"], Option(help="The kind of classifier.")
    ] = "logistic",
    backbone: Annotated[
        str | None, Option(metavar="NAME", help="A timm model to freeze. [default: the bundle's own network]")
    ] = None,
    copies: Annotated[int, Option(min=0, max=32, help="Augmented copies of each image to learn from.")] = 2,
    sensitivity: shared.Sensitivity = None,
    specificity: shared.Specificity = None,
    seed: shared.Seed = 0,
    uncertain: shared.Uncertain = "ones",
    only: shared.Only = None,
    images: shared.Images = None,
    ignored: shared.Ignored = None,
    model: options.Model = None,
    device: options.Device = None,
    threads: shared.Threads = None,
    config: options.Config = None,
) -> None:
    """Teach a model a new finding from a few hundred images. The default threshold has specificity 0.95."""
    from cxr_pacs.training.datasets import Purpose, Reading, read_cases
    from cxr_pacs.training.thresholds import Target

    target = Target(sensitivity, 0.95 if sensitivity is None and specificity is None else specificity)
    bundle, named = shared.load_bundle(model, config), shared.finding_keys([finding] if finding else [])
    reading = Reading(uncertain, only, images, [*bundle.manifest.findings, *named], ignored or ())
    cases = read_cases(data, Purpose.LEARN, reading)
    with shared.extra("timm" if backbone else "torch"):
        from cxr_pacs.training.adapt import Lesson, adapt

        lesson = Lesson(named[0] if named else cases.only_finding(), target, head, backbone, copies, seed)
        print_saved(adapt(bundle, cases, lesson, out, shared.hardware(device, threads, config)))


def import_(
    weights: Annotated[
        str,
        Argument(help="A torchxrayvision name, such as densenet121-res224-all, or a file of its weights."),
    ],
    out: shared.Out,
    like: Annotated[
        str | None, Option(metavar="NAME", help="The published model that has the same outputs as the file.")
    ] = None,
    trust_pickle: Annotated[bool, Option("--trust-pickle", help="Load a file that could run code.")] = False,
    name: shared.Name = "torchxrayvision",
) -> None:
    """Turn torchxrayvision weights into a bundle. Its scores are not probabilities until it is calibrated."""
    with shared.extra("xrv"):
        from cxr_pacs.training.xrv import import_weights

    print_saved(import_weights(weights, like, trust_pickle, out, name))

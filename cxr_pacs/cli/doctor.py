"""`cxr-pacs doctor`."""

from collections.abc import Callable

from typer import Exit, secho

from cxr_pacs.cli import options
from cxr_pacs.errors import UserError

_OK, _CAUTION, _FAILED = "ok", "warning", "FAILED"
_COLOURS = {_OK: "green", _CAUTION: "yellow", _FAILED: "red"}


def doctor(
    pacs: options.Pacs = None,
    senders: options.Senders = None,
    port: options.Port = None,
    ae_title: options.AETitle = None,
    data_dir: options.DataDir = None,
    model: options.Model = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Check the settings, database, broker, model, GPU and each destination. Changes nothing."""
    flags = dict(locals())
    from cxr_pacs.settings import load_settings

    try:
        settings = load_settings(**flags)
    except UserError as error:
        _show(_FAILED, "Settings", str(error))
        raise Exit(1) from None
    _show(_OK, "Settings", "valid")

    from cxr_pacs.service.checks import checks

    verdicts = [_run(subject, check) for subject, check in checks(settings)]
    if _FAILED in verdicts:
        raise Exit(1)


def _run(subject: str, check: Callable[[], str]) -> str:
    from cxr_pacs.service.checks import Caution

    try:
        verdict, words = _OK, check()
    except (UserError, OSError) as error:
        verdict, words = _CAUTION if isinstance(error, Caution) else _FAILED, str(error)
    _show(verdict, subject, words)
    return verdict


def _show(verdict: str, subject: str, words: str) -> None:
    secho(f"{verdict:9}", fg=_COLOURS[verdict], nl=False)
    print(f"{subject:13}{words}".replace("\n", "\n" + " " * 22), flush=True)

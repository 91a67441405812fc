"""`cxr-pacs serve`, and its parts `listen`, `work` and `web`. They take the same options."""

from collections.abc import Callable

from cxr_pacs.cli import options


def _command(name: str, summary: str, *roles: str) -> Callable[..., None]:
    def command(
        pacs: options.Pacs = None,
        senders: options.Senders = None,
        port: options.Port = None,
        ae_title: options.AETitle = None,
        data_dir: options.DataDir = None,
        web_port: options.WebPort = None,
        model: options.Model = None,
        device: options.Device = None,
        workers: options.Workers = None,
        config: options.Config = None,
    ) -> None:
        flags = {key: value for key, value in locals().items() if key != "roles"}
        from cxr_pacs.service.start import start
        from cxr_pacs.settings import load_settings

        start(load_settings(**flags), roles)

    command.__name__, command.__doc__ = name, summary
    return command


serve = _command("serve", "Run the whole service.", "listener", "dispatcher", "worker", "console")
listen = _command(
    "listen", "Only receive images, hand out work and deliver results.", "listener", "dispatcher"
)
work = _command("work", "Only analyse images and build reports.", "worker")
web = _command("web", "Only serve the console, the API and the metrics.", "console")

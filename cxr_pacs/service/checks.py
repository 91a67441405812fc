"""What `cxr-pacs doctor` checks. A check changes nothing, and works before the first start too.

It gives a few words if all is well, and otherwise raises an error that says how to mend the fault.
"""

import os
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from pydicom.uid import SecondaryCaptureImageStorage
from redis import Redis, RedisError
from sqlalchemy import inspect

from cxr_pacs.dimse.connection import Unreachable, echo
from cxr_pacs.dimse.entity import server_tls
from cxr_pacs.dimse.sender import Sender
from cxr_pacs.errors import UserError
from cxr_pacs.inference.assessor import Assessor
from cxr_pacs.inference.engines import _why_not_cuda, resolve_device
from cxr_pacs.peers import Destination
from cxr_pacs.reporting.transcode import SR_CLASSES, TRANSFER_SYNTAXES
from cxr_pacs.settings import Settings
from cxr_pacs.store import processes
from cxr_pacs.store.database import PASSING_FAULTS, Database, describe_fault
from cxr_pacs.store.files import FileStore
from cxr_pacs.store.schema import open_database

_TIMEOUT_SECONDS = 5


class Caution(UserError):
    """The service can run, but probably not as its admin would wish."""


def checks(settings: Settings) -> Iterator[tuple[str, Callable[[], str]]]:
    of_the_site = {"Data folder": _folder, "Disk": _disk, "Database": _database, "Broker": _broker}
    of_the_site |= {"Device": _device, "Model": _model, "Port": _port}
    if settings.tls_certificate or settings.tls_ca:
        of_the_site["TLS"] = _tls
    yield from ((subject, partial(check, settings)) for subject, check in of_the_site.items())
    for sender in settings.senders:
        if sender.network is None:
            yield "Sender", partial(_sender, sender.host)
    for destination in settings.pacs:
        yield "Destination", partial(_destination, settings, destination)
    if not settings.pacs:
        yield "Destination", _no_destination


def _folder(settings: Settings) -> str:
    folder = FileStore(settings).data_dir
    nearest = _nearest(folder)
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise UserError(
            f"{nearest} is not a folder that this user can write to. "
            "Run as the service's user, or choose another `data_dir`."
        )
    if nearest != folder:
        return f"{folder} will be made at the first start"
    if (
        (files := folder / "files").exists()
        and files.stat().st_mode & 0o007
        and folder.stat().st_mode & 0o007
    ):
        raise Caution(f"Other users can open {folder}. Make it private with `chmod 700`.")
    return str(folder)


def _nearest(folder: Path) -> Path:
    return next(filter(os.path.exists, (folder, *folder.parents)))


def _disk(settings: Settings) -> str:
    files = FileStore(settings)
    free = shutil.disk_usage(_nearest(files.data_dir)).free
    figures = f"{free >> 20:,} MB free, of which `disk_reserve_mb` keeps {settings.disk_reserve_mb:,}"
    remedy = "Free some space, or lower `retention_days`."
    if free < files.reserve:
        raise UserError(f"{figures}, so images are refused. {remedy}")
    if free < files.low_water:
        raise Caution(f"{figures}. {remedy}")
    return figures


def _database(settings: Settings) -> str:
    with closing(Database(settings)) as database:
        try:
            is_new = not database.file.exists() if database.file else _is_empty(database)
        except PASSING_FAULTS as error:
            raise UserError(
                f"{database} could not be opened: {describe_fault(error)}. "
                "Check that the server runs, and the host, database, user and password in `database_url`."
            ) from None
    if is_new:
        return f"{database} will be set up at the first start"
    open_database(settings).close()
    return f"{database}, up to date"


def _is_empty(database: Database) -> bool:
    with database.read() as connection:
        if inspect(connection).has_table("alembic_version"):
            return False
        if not connection.exec_driver_sql("SELECT has_schema_privilege(current_schema(), 'CREATE')").scalar():
            raise UserError(f"The user may not make tables in {database}. Make it the database's owner.")
    return True


def _broker(settings: Settings) -> str:
    if not settings.broker_url:
        return "a queue in the data folder"
    url = settings.broker_url.replace("redis+socket://", "unix://", 1)
    try:
        with Redis.from_url(url, socket_timeout=_TIMEOUT_SECONDS, retry=None) as client:
            client.ping()
    except (RedisError, OSError) as error:
        raise UserError(
            f"Redis did not answer: {str(error).rstrip('.')}. "
            "Check that it runs, and the host, port and password in `broker_url`."
        ) from None
    except (ValueError, TypeError):  # Their text may quote the password.
        raise UserError("`broker_url` is not a URL. Percent-encode any / ? # or @ in its password.") from None
    return "Redis answers"


def _device(settings: Settings) -> str:
    device = resolve_device(settings.device)
    return f"cpu, as {_why_not_cuda()}" if (settings.device, device) == ("auto", "cpu") else device


def _model(settings: Settings) -> str:
    try:
        bundle = Assessor(settings.model, device="cpu").bundle
        bundle.verify()
    except UserError as error:
        remedy = "Set `model` to a whole bundle's folder." if settings.model else "Install cxr-pacs again."
        raise UserError(f"{error} {remedy}") from None
    return f"{bundle.name} {bundle.version} loads, and its checksums match"


def _port(settings: Settings) -> str:
    place = f"{settings.host}:{settings.port}"
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        if listener := _our_listener(settings):
            return f"the service is listening as {listener}"
        reason = str(error.strerror).partition(" (while")[0]
        raise UserError(f"Cannot listen on {place}: {reason}. Choose another `port` or `host`.") from None
    return f"{place} is free to listen on"


def _our_listener(settings: Settings) -> str | None:
    try:
        with closing(open_database(settings)) as database, database.read() as connection:
            details = [each.detail for each in processes.alive(connection) if each.role == "listener"]
    except (UserError, *PASSING_FAULTS):
        return None
    return next((detail for detail in details if f":{settings.port} " in f"{detail} "), None)


def _tls(settings: Settings) -> str:
    server_tls(settings)
    return "the certificate and key files load"


def _sender(host: str) -> str:
    try:
        addresses = sorted({str(found[4][0]) for found in socket.getaddrinfo(host, None)})
    except (OSError, UnicodeError):
        raise UserError(f"The host name {host} was not found. Correct it in `senders`.") from None
    return f"{host} is {', '.join(addresses)}"


def _destination(settings: Settings, peer: Destination) -> str:
    """A PACS may answer anyone's C-ECHO and yet refuse what we would store."""
    settings = settings.model_copy(
        update={"network_timeout": min(settings.network_timeout, _TIMEOUT_SECONDS)}
    )
    started = time.monotonic()
    echo(settings, peer)
    answer = f"{peer} answers a C-ECHO in {(time.monotonic() - started) * 1000:.0f} ms"
    classes = {"sr": SR_CLASSES, "summary": (SecondaryCaptureImageStorage,)}
    owed = peer.objects if settings.summary_image else peer.objects - {"summary"}
    with closing(Sender(settings, peer, [*classes["sr"], *classes["summary"]], TRANSFER_SYNTAXES)) as sender:
        sender.open()
        refused = [kind for kind in sorted(owed) if not sender.context_for(classes[kind])]
    if refused:
        names = " or ".join(
            {"sr": "Comprehensive SR", "summary": "Secondary Capture"}[kind] for kind in refused
        )
        raise Unreachable(
            f"{answer}, but takes no {names}. Let {settings.ae_title} store that there, "
            "or narrow this destination's `objects`."
        )
    return f"{answer}, and takes our results"


def _no_destination() -> str:
    raise Caution("There is none, so results stay in the database. Set `pacs`, or give --pacs AET@HOST:PORT.")

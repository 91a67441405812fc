"""`cxr-pacs status`."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cxr_pacs.cli import options
from cxr_pacs.cli.site import database_of

if TYPE_CHECKING:
    from cxr_pacs.store.health import Destination, Health


def status(
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Show the queue, workers, destinations and disk."""
    from pydantic import TypeAdapter

    from cxr_pacs.cli.result_formats import printable
    from cxr_pacs.settings import load_settings
    from cxr_pacs.store.health import Health, health

    settings = load_settings(config, data_dir=data_dir)
    with database_of(settings) as database, database.read() as connection:
        state = health(connection, settings)
    if as_json:
        print(TypeAdapter(Health).dump_json(state).decode())
        return
    for heading, lines in _sections(state):
        for index, line in enumerate(lines):
            print(f"{'' if index else heading:14}{printable(line)}")


def _sections(state: "Health") -> Iterator[tuple[str, list[str]]]:
    yield "Service", ["ready" if state.ready else "NOT READY", *state.problems, *state.warnings]
    yield "Queue", [", ".join(f"{count:,} {name}" for name, count in state.queue.items())]
    yield "Workers", [str(sum(each.capacity for each in state.processes))]
    processes = [
        f"{each.role} on {each.host}, pid {each.pid}, since {_time(each.started_at)}  {each.detail}".rstrip()
        for each in state.processes
    ]
    yield "Processes", processes or ["none"]
    yield "Destinations", [_destination(each) for each in state.destinations] or ["none"]
    if state.disk_free_bytes is not None:
        free, reserve = state.disk_free_bytes / 2**30, state.disk_reserve_bytes // 2**20
        yield "Disk", [f"{free:,.1f} GiB free; images are refused below {reserve:,} MiB"]


def _destination(each: "Destination") -> str:
    last = f"last delivery {_time(each.delivered_at)}" if each.delivered_at else "nothing delivered yet"
    down = f", DOWN since {_time(each.failing_since)}" if each.failing_since else ""
    return f"{each.name} ({each.address}): {each.pending:,} pending, {each.parked:,} parked, {last}{down}"


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"

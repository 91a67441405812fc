"""`cxr-pacs backfill`."""

import sys
from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from cxr_pacs.cli import options
from cxr_pacs.cli.dates import parse_date
from cxr_pacs.cli.site import database_of
from cxr_pacs.errors import UserError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from cxr_pacs.peers import Destination
    from cxr_pacs.pipeline.backfill import Backfill
    from cxr_pacs.settings import Settings

#: Radiographs are no older, so an earlier year is a slip that would cost a million queries.
_FIRST_YEAR = 1895


def _day(flag: str, text: str) -> Any:
    return Option(flag, parser=parse_date, metavar="DATE", help=text)


def backfill(
    first: Annotated[date, _day("--from", "The first study date, such as 2024-01-31.")],
    last: Annotated[date | None, _day("--to", "The last study date. [default: yesterday]")] = None,
    send: Annotated[bool, Option("--send", help="Deliver the results too, as for live studies.")] = False,
    pacs: Annotated[
        str | None,
        Option(metavar="NAME|AET@HOST:PORT", help="Where to pull from. [default: the one destination]"),
    ] = None,
    ae_title: Annotated[str | None, Option(help="Our AE title. [default: the running listener's]")] = None,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Pull past CR and DX studies into the running service, by default sending nothing back."""
    from cxr_pacs.cli.backfill_progress import BackfillProgress
    from cxr_pacs.pipeline.backfill import Backfill
    from cxr_pacs.settings import load_settings

    last = _last_day(first, last, send)
    settings = load_settings(config, data_dir=data_dir, ae_title=ae_title)
    with database_of(settings) as database:
        with database.read() as connection:
            settings, source = _as_the_listener(connection, settings), _source(connection, settings, pacs)
        fate = "Results go to the destinations." if send else "No result is sent."
        print(f"Pulling {first} to {last} from {source} to {settings.ae_title}. {fate}", flush=True)
        progress = BackfillProgress(days=(last - first).days + 1)
        run = Backfill(settings, database, source, progress, silent=not send)
        try:
            with progress:
                run.run(first, last)
        except KeyboardInterrupt:
            print("Stopped. The same command resumes.", file=sys.stderr)
            raise Exit(130) from None
    _conclude(run)


def _last_day(first: date, last: date | None, send: bool) -> date:
    today = date.today()
    if first.year < _FIRST_YEAR:
        raise UserError(f"--from {first} is before the first radiograph.")
    if last and last < first:
        raise UserError(f"--from {first} is after --to {last}.")
    # A study that was pulled in silence is not reported when it then comes live.
    latest = today if send else today - timedelta(1)
    if first > latest:
        why = "in the future" if first > today else "today, whose studies are pulled only with --send"
        raise UserError(f"--from {first} is {why}.")
    if last and last > latest and not send:
        print("Today's studies are left to come live, so that each gets its report.", file=sys.stderr)
    return min(latest, last or max(first, today - timedelta(1)))


def _as_the_listener(connection: "Connection", settings: "Settings") -> "Settings":
    """The service may have had its AE title from a flag. A wrong one would send studies somewhere else."""
    from cxr_pacs.store import processes

    details = [each.detail for each in processes.alive(connection) if each.role == "listener"]
    if not (titles := [detail.rpartition(" on ")[0] for detail in details]):
        raise UserError("No listener is running to take the studies. Start `cxr-pacs serve` first.")
    if "ae_title" not in settings.model_fields_set:
        return settings.model_copy(update={"ae_title": titles[0]})
    if settings.ae_title not in titles:
        raise UserError(f"The listener runs as {titles[0]}, not as {settings.ae_title}.")
    return settings


def _source(connection: "Connection", settings: "Settings", wanted: str | None) -> "Destination":
    from sqlalchemy import select

    from cxr_pacs.settings import load_settings
    from cxr_pacs.store.tables import destinations

    published = {row.name: row.address for row in connection.execute(select(destinations))}
    addresses = {each.name: str(each) for each in settings.pacs} or published
    if wanted is None and len(addresses) == 1:
        (wanted,) = addresses
    address = addresses.get(wanted or "", wanted)
    if not address or "@" not in address:
        names = f", or one of these: {', '.join(addresses)}" if addresses else ""
        raise UserError(f"Say where to pull from with --pacs: AET@HOST:PORT{names}.")
    return load_settings(pacs=[address]).pacs[0]


def _conclude(run: "Backfill") -> None:
    from cxr_pacs.cli.backfill_progress import counts
    from cxr_pacs.pipeline.backfill import Outcome

    print(f"Studies: {counts(run.tally)}.")
    if run.tally[Outcome.PULLED]:
        print("`cxr-pacs status` shows what is left to analyse, and `cxr-pacs results` the results.")
    faults = [
        f"The PACS cut its answers short, so studies of {gap} may be missing." for gap in run.survey.gaps
    ]
    if faults:
        faults.append("Raise its limit on query results, and run the same command again.")
    if run.tally[Outcome.FAILED]:
        faults.append("The same command tries the failed studies again.")
    if faults:
        raise UserError("\n".join(["The backfill is incomplete.", *faults]))

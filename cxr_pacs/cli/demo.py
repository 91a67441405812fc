"""`cxr-pacs demo`."""

from typing import Annotated

from typer import Option


def demo(stay: Annotated[bool, Option("--stay", help="Keep running, to show the console.")] = False) -> None:
    """Show the whole round trip, with a stand-in PACS and real films."""
    from cxr_pacs.demo.tour import run

    run(stay=stay)

"""Fill an empty database with a made-up site's history. The database does the work, by INSERT ... SELECT."""

import time
from pathlib import Path

from jinja2 import Template
from sqlalchemy import text

from cxr_pacs.store import rollup
from cxr_pacs.store.database import Database

#: How often each finding is flagged. Nothing here says anything about a model.
RATES = {
    "atelectasis": 0.14,
    "cardiomegaly": 0.06,
    "consolidation": 0.07,
    "edema": 0.04,
    "emphysema": 0.03,
    "fibrosis": 0.02,
    "infiltration": 0.17,
    "mass": 0.05,
    "nodule": 0.06,
    "pleural_effusion": 0.15,
    "pleural_thickening": 0.04,
    "pneumothorax": 0.05,
}
FAMILIES = (
    "SMITH JONES GARCIA MILLER DAVIS LOPEZ WILSON TAYLOR MOORE MARTIN NGUYEN OKAFOR NOVAK SATO KHAN ROSSI"
)
GIVEN = "ANNA BEN CARLA DAVID ELENA FARID GRACE HUGO IRIS JONAS KIRA"


def fill(database: Database, studies: int, days: int, scanners: int) -> None:
    """One in eight is skipped and one in 997 fails. One scanner has drifted in the last week."""
    sqlite = database.file is not None
    script = Template(Path(__file__).with_suffix(".sql").read_text()).render(
        sqlite=sqlite,
        count=studies,
        scanners=scanners,
        start=time.time() - 10 - days * 86400,
        step=days * 86400 / studies,
        rates=RATES,
        families=FAMILIES.split(),
        given=GIVEN.split(),
    )
    unchecked = "PRAGMA foreign_keys = OFF; PRAGMA cache_size = -500000; BEGIN"
    unchecked = unchecked if sqlite else "SET LOCAL session_replication_role = replica"
    with database.engine.begin() as connection:
        for statement in f"{unchecked};{script}".split(";"):
            connection.execute(text(statement))
    database.close()
    if not sqlite:  # What autovacuum would have done as the rows came.
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")


def roll_up(database: Database) -> None:
    while True:
        with database.write(durable=False) as connection:
            connection.execute(text("UPDATE days SET rest_until = 0 WHERE changed > counted"))
        if not rollup.refresh(database):
            return

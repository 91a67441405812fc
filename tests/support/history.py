"""A database whose studies were entered by the pipeline's own steps, without files, a model or a network."""

from datetime import date, timedelta
from itertools import count
from types import SimpleNamespace

from sqlalchemy import select, text

from cxr_pacs.pipeline import outbox, study_state
from cxr_pacs.pipeline.arrival import Arrival
from cxr_pacs.pipeline.register import register
from cxr_pacs.settings import load_settings
from cxr_pacs.store import assessments, audit, jobs, rollup, tables
from cxr_pacs.store.files import FileStore
from cxr_pacs.store.schema import open_database
from tests.support.reports import analyzed

EFFUSION = analyzed({"pleural_effusion": 0.62})
CLEAR = analyzed()
_A_FILE = SimpleNamespace(record=lambda: "00.dcm")


class History:
    def __init__(self, folder, database_url=None, **settings):
        values = {"data_dir": folder, "database_url": database_url, "disk_reserve_mb": 1}
        self.settings = load_settings(pacs="PACS@127.0.0.1:104", **values | settings)
        self.files = FileStore(self.settings)
        self.files.create()
        self.database = open_database(self.settings, migrate=True)
        self._numbers = count(1)
        with self.database.write() as connection:
            outbox.publish(connection, self.settings.pacs)

    def add(self, *outcomes, ago=timedelta(), delivery="delivered", seconds=3, scanner="ROOM1", **columns):
        """A study with an image for each outcome, where None stays pending. Gives its id."""
        number, moment = columns.pop("number", None) or next(self._numbers), tables.now() - ago
        study = {"study_instance_uid": f"1.2.{number}", "accession_number": f"ACC-{number}"}
        study |= {"patient_id": f"PAT-{number}", "issuer_of_patient_id": "", "patient_name": "Doe^Jane"}
        study |= {"study_date": date.today(), "description": "XR CHEST"} | columns
        study["identity"] = repr(study)
        with self.database.write() as connection:
            for index, outcome in enumerate(outcomes):
                arrival = Arrival(study, _image(f"1.2.{number}.{index}", scanner), None)
                register(connection, self.files, arrival, _A_FILE, moved_for_us=False)
                row = connection.execute(select(tables.images).order_by(tables.images.c.id.desc())).first()
                if outcome:
                    assessments.save(connection, row.id, outcome, None)
                    connection.execute(text("DELETE FROM jobs WHERE id = (SELECT max(id) FROM jobs)"))
                    audit.record(connection, audit.Action.ANALYSIS, "worker", row.study_id, "Analysed")
            report = study_state.settle(connection, row.study_id, 0, "lease")
            _backdate(connection, row.study_id, moment)
            if report:
                jobs.finish(connection, report)
                if any(outcome.owes_report for outcome in outcomes):
                    _report(connection, report, moment, delivery, seconds)
        return row.study_id

    def erase(self, study_id):
        with self.database.write() as connection:
            connection.execute(tables.studies.delete().where(tables.studies.c.id == study_id))
            audit.record(connection, audit.Action.ERASURE, "admin", study_id, "Erased")

    def roll_up(self):
        while self.sql("UPDATE days SET rest_until = 0") or rollup.refresh(self.database):
            pass

    def sql(self, statement, **values):
        with self.database.write() as connection:
            result = connection.execute(text(statement), values)
            return result.all() if result.returns_rows else None

    def read(self, query, *arguments):
        with self.database.read() as connection:
            return query(connection, *arguments)


def _image(uid, scanner):
    blank = dict.fromkeys(("sop_class_uid", "series_instance_uid", "transfer_syntax_uid"), "1.2")
    named = {"sop_instance_uid": uid, "pixel_digest": uid, "scanner": scanner, "sender": "SCANNER"}
    return blank | named | {"modality": "DX", "radiograph": True}


def _backdate(connection, study_id, moment):
    studies, images, entries = tables.studies, tables.images, tables.audit
    times = {"received_at": moment, "last_received_at": moment}
    connection.execute(studies.update().where(studies.c.id == study_id).values(times))
    connection.execute(images.update().where(images.c.study_id == study_id).values(received_at=moment))
    connection.execute(entries.update().where(entries.c.study_id == study_id).values(at=moment))


def _report(connection, job, moment, delivery, seconds):
    studies, objects, deliveries = tables.studies, tables.result_objects, tables.deliveries
    numbering = studies.update().where(studies.c.id == job.study_id).returning(studies.c.report_number)
    number = connection.scalar(numbering.values(report_number=studies.c.report_number + 1, report_digest="x"))
    row = dict.fromkeys(("series_instance_uid", "sop_class_uid", "sop_instance_uid"), "2.25.1")
    row |= {"study_id": job.study_id, "report_number": number, "created_at": moment}
    for kind in ("sr", "summary"):
        object_id = connection.scalar(objects.insert().values(kind=kind, **row).returning(objects.c.id))
        outbox.post(connection, job, object_id, kind, outbox.destinations(connection) if delivery else [])
        if delivery in ("delivered", "parked"):
            ending = {"state": delivery, "finished_at": moment + timedelta(seconds=seconds)}
            connection.execute(deliveries.update().where(deliveries.c.object_id == object_id).values(ending))
            change = "UPDATE jobs SET state = 'parked', error = 'Refused.'"
            change = change if delivery == "parked" else "DELETE FROM jobs"
            connection.execute(text(f"{change} WHERE id = (SELECT max(id) FROM jobs)"))

"""One Celery task that scores, inserts, builds an SR and sends it."""

import os

import highdicom as hd
from pydicom import dcmread
from pydicom.sr.codedict import codes
from pynetdicom import AE
from sqlalchemy import JSON, Column, MetaData, NullPool, Table, Text, create_engine

from benchmarks.naive.app import app
from benchmarks.naive.model import score

engine = create_engine(f"sqlite:///{os.environ['NAIVE_FOLDER']}/results.sqlite", poolclass=NullPool)
results = Table("results", MetaData(), Column("sop_instance_uid", Text), Column("scores", JSON))
results.create(engine, checkfirst=True)


@app.task(name="analyze")
def analyze(path):
    scores, source = score(path), dcmread(path, stop_before_pixels=True)
    with engine.begin() as connection:
        connection.execute(results.insert().values(sop_instance_uid=source.SOPInstanceUID, scores=scores))
    report, entity = build_report(source, scores), AE()
    entity.add_requested_context(report.SOPClassUID)
    association = entity.associate("127.0.0.1", int(os.environ["NAIVE_PACS_PORT"]))
    association.send_c_store(report)
    association.release()


def build_report(source, scores):
    measurements = [
        hd.sr.Measurement(hd.sr.CodedConcept(str(number), "99NAIVE", name), value, codes.UCUM.NoUnits)
        for number, (name, value) in enumerate(scores.items())
    ]
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(hd.UID(), "scores"), measurements=measurements
    )
    observer = hd.sr.ObserverContext(codes.DCM.Device, hd.sr.DeviceObserverIdentifyingAttributes(hd.UID()))
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=observer), codes.SCT.ImagingProcedure, [group]
    )
    return hd.sr.Comprehensive3DSR([source], content, hd.UID(), 100, hd.UID(), 1, "naive")

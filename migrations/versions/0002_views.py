"""The documented views, the daily roll-up, and the indexes that the console searches by."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

SECONDS_TO_DELIVERY = {
    "sqlite": "round((julianday(min(d.finished_at)) - julianday(s.received_at)) * 86400, 3)",
    "postgresql": "round(extract(epoch FROM min(d.finished_at) - s.received_at)::numeric, 3)::float8",
}
# Subqueries, not joins, so that a query pays only for the columns and rows that it asks for.
DELIVERIES = "FROM result_objects o JOIN deliveries d ON d.object_id = o.id WHERE o.study_id = s.id"
REPORTS_DELIVERED = f"{DELIVERIES} AND o.kind = 'sr' AND d.state = 'delivered'"
ALL_STUDIES = """
SELECT s.id AS study_id, s.study_instance_uid, s.accession_number, s.patient_id, s.issuer_of_patient_id,
    s.patient_name, s.study_date, s.description,
    CASE s.priority WHEN 0 THEN 'live' WHEN 1 THEN 'prior' ELSE 'backfill' END AS origin,
    s.status, s.flagged,
    (SELECT count(*) FROM images i WHERE i.study_id = s.id AND i.status = 'failed' AND NOT i.superseded)
        AS failed_images,
    s.received_at, s.analyzed_at, s.report_number,
    (SELECT CASE
        min(CASE d.state WHEN 'parked' THEN 1 WHEN 'pending' THEN 2 WHEN 'delivered' THEN 3 ELSE 4 END)
        WHEN 1 THEN 'parked' WHEN 2 THEN 'pending' WHEN 3 THEN 'delivered' WHEN 4 THEN 'cancelled'
        ELSE 'none' END
        {deliveries} AND o.report_number = s.report_number) AS delivery,
    (SELECT min(d.finished_at) {delivered}) AS delivered_at,
    (SELECT {seconds} {delivered}) AS turnaround_seconds
FROM studies s
"""
STUDY_RESULTS = "SELECT * FROM all_studies WHERE status <> 'superseded'"
IMAGE_RESULTS = """
SELECT i.id AS image_id, i.study_id, s.study_instance_uid, s.accession_number, s.patient_id, s.study_date,
    i.sop_instance_uid, i.modality, i.scanner, i.sender, i.received_at, i.finished_at,
    i.status, i."view" AS image_view, i.reason_code, i.reason, i.flagged, i.model_name, i.model_version
FROM images i JOIN studies s ON s.id = i.study_id
WHERE NOT i.superseded
"""
FINDING_RESULTS = """
SELECT i.image_id, i.study_id, i.study_instance_uid, i.accession_number, i.patient_id, i.study_date,
    i.sop_instance_uid, i.scanner, i.received_at,
    c.finding, c.probability, c.threshold, c.positive, c.reported, i.model_name, i.model_version
FROM image_results i JOIN scores c ON c.image_id = i.image_id
"""


def upgrade() -> None:
    op.create_index("ix_studies_status", "studies", ["status", "received_at"])
    op.create_index(
        "ix_studies_patient_name",
        "studies",
        ["patient_name"],
        postgresql_ops={"patient_name": "text_pattern_ops"},
    )
    failed = sa.text("status = 'failed'")
    op.create_index("ix_images_failed", "images", ["study_id"], sqlite_where=failed, postgresql_where=failed)
    op.create_table(
        "days",
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("changed", ID, nullable=False),
        sa.Column("counted", ID, nullable=False),
        sa.Column("rest_until", sa.Double(), nullable=False),
        sa.Column("first_study_id", ID),
        sa.Column("last_study_id", ID),
        sa.Column("tally", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("day", name="pk_days"),
    )
    op.create_table(
        "counters",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_counters"),
    )
    seconds = SECONDS_TO_DELIVERY[op.get_bind().dialect.name]
    views = {
        "all_studies": ALL_STUDIES.format(
            deliveries=DELIVERIES, delivered=REPORTS_DELIVERED, seconds=seconds
        ),
        "study_results": STUDY_RESULTS,
        "image_results": IMAGE_RESULTS,
        "finding_results": FINDING_RESULTS,
    }
    for name, query in views.items():
        op.execute(f"CREATE VIEW {name} AS {query}")

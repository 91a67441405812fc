"""The schema. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime
from enum import IntEnum, StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)

#: The status of an image or a study until its analysis ends.
PENDING = "pending"
#: The status of a study all of whose images were sent again under corrected details.
SUPERSEDED = "superseded"


class Priority(IntEnum):
    LIVE = 0
    #: Pushed by the PACS, but taken days ago: a prior or a bulk transfer.
    OLD = 1
    BACKFILL = 2


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    PARKED = "parked"
    CANCELLED = "cancelled"


def now() -> datetime:
    return datetime.now(UTC)


class UTCDateTime(TypeDecorator[datetime]):
    """SQLite drops an offset without converting, so convert on the way in and restore it on the way out."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)
_Id = BigInteger().with_variant(Integer, "sqlite")


def _numbered_table(name: str, *parts: Any) -> Table:
    # Without autoincrement, SQLite would give an erased patient's ids to the next one.
    return Table(name, metadata, Column("id", _Id, primary_key=True), *parts, sqlite_autoincrement=True)


def _required(name: str, type_: Any, **options: Any) -> Column:
    return Column(name, type_, nullable=False, **options)


def _part_of(table: str, name: str) -> Column:
    return Column(name, _Id, ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, index=True)


def _partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


#: One row per study and patient: two patients under one study UID are two rows.
studies = _numbered_table(
    "studies",
    _required("identity", Text, unique=True),
    _required("study_instance_uid", Text, index=True),
    _required("patient_id", Text, index=True),
    _required("issuer_of_patient_id", Text),
    _required("patient_name", Text),
    _required("accession_number", Text, index=True),
    Column("study_date", Date),
    _required("description", Text),
    _required("received_at", UTCDateTime, index=True),
    _required("last_received_at", UTCDateTime),
    _required("priority", Integer),
    # Pulled by a backfill that sends nothing to the PACS.
    _required("silent", Boolean),
    _required("status", Text),
    # Finding keys joined by commas.
    _required("flagged", Text, default=""),
    Column("analyzed_at", UTCDateTime),
    _required("report_number", Integer, default=0),
    # A digest of what the current report says, so that the same report is never made twice.
    Column("report_digest", Text),
    # The study row that held these images before their patient's details were corrected.
    Column("corrects_study_id", _Id),
    Index("ix_studies_status", "status", "received_at"),
    Index("ix_studies_patient_name", "patient_name", postgresql_ops={"patient_name": "text_pattern_ops"}),
)

images = _numbered_table(
    "images",
    _part_of("studies", "study_id"),
    _required("sop_instance_uid", Text, index=True),
    _required("sop_class_uid", Text),
    _required("series_instance_uid", Text),
    _required("transfer_syntax_uid", Text),
    _required("modality", Text),
    _required("scanner", Text),
    _required("sender", Text),
    _required("received_at", UTCDateTime),
    _required("pixel_digest", Text),
    # False for a CT slice and the like, whose bytes are not kept and which no report lists.
    _required("radiograph", Boolean),
    # Names under the data folder, NULL once deleted.
    Column("file", Text),
    Column("picture_file", Text),
    # Another image has the same SOP Instance UID and other pixels.
    _required("uid_conflict", Boolean, default=False),
    # Sent again under corrected details, or in another encoding. Views and reports leave it out.
    _required("superseded", Boolean, default=False),
    _required("status", Text),
    Column("finished_at", UTCDateTime),
    Column("view", Text),
    Column("reason_code", Text),
    Column("reason", Text),
    _required("owes_report", Boolean, default=False),
    _required("flagged", Text, default=""),
    _required("warnings", JSON, default=()),
    _required("not_assessed", JSON, default=()),
    Column("heat_maps", JSON(none_as_null=True)),
    Column("model_name", Text),
    Column("model_version", Text),
    Column("grey_mapping", Text),
    _partial_index("ix_images_failed", "study_id", where="status = 'failed'"),
    _partial_index("ix_images_stored", "received_at", "file", "picture_file", where="file IS NOT NULL"),
)

scores = Table(
    "scores",
    metadata,
    Column("image_id", _Id, ForeignKey("images.id", ondelete="CASCADE"), primary_key=True),
    Column("finding", Text, primary_key=True),
    _required("probability", Double),
    _required("threshold", Double),
    _required("positive", Boolean),
    _required("reported", Boolean),
    sqlite_with_rowid=False,
)

#: The SRs and summary images. The highest report_number of a study is its current report.
result_objects = _numbered_table(
    "result_objects",
    _part_of("studies", "study_id"),
    _required("report_number", Integer),
    _required("kind", Text),
    _required("series_instance_uid", Text),
    _required("sop_class_uid", Text),
    _required("sop_instance_uid", Text),
    _required("created_at", UTCDateTime),
    Column("file", Text),
    _partial_index("ix_result_objects_stored", "created_at", "file", where="file IS NOT NULL"),
)

deliveries = _numbered_table(
    "deliveries",
    _part_of("result_objects", "object_id"),
    _required("destination", Text),
    _required("state", Text),
    # The destination's last answer, in words, unless it was plain success.
    Column("detail", Text),
    Column("finished_at", UTCDateTime),
)

#: Unfinished work only, so the queue is as fast after a million studies as on the first day.
jobs = _numbered_table(
    "jobs",
    _part_of("studies", "study_id"),
    _required("step", Text),
    # The image, study or delivery that the step works on.
    _required("subject_id", _Id),
    # The destination's name for a delivery, and empty for the workers' steps.
    _required("lane", Text),
    _required("priority", Integer),
    _required("state", Text),
    # Unix time of the next attempt while waiting, and of the lease's end while queued or running.
    _required("due_at", Double),
    _required("attempts", Integer),
    Column("lease", Text),
    Column("error", Text),
    Index("ix_jobs_next", "state", "lane", "priority", "study_id", "id"),
)

#: Holds no patient details, so it outlives an erasure.
audit = _numbered_table(
    "audit",
    _required("at", UTCDateTime),
    _required("action", Text),
    _required("actor", Text),
    Column("study_id", _Id, index=True),
    _required("detail", Text),
)

#: The studies that a backfill has asked for. The listener looks here to tell them from live ones.
backfill_requests = Table(
    "backfill_requests",
    metadata,
    Column("study_instance_uid", Text, primary_key=True),
    _required("silent", Boolean),
    _required("requested_at", UTCDateTime),
    Column("finished_at", UTCDateTime),
)

processes = Table(
    "processes",
    metadata,
    Column("host", Text, primary_key=True),
    Column("pid", Integer, primary_key=True, autoincrement=False),
    _required("role", Text),
    # How many tasks it runs at once: zero for any role but a worker.
    _required("capacity", Integer),
    # How many images it wants in one task.
    _required("batch_size", Integer, default=1),
    _required("detail", Text),
    _required("started_at", UTCDateTime),
    _required("seen_at", UTCDateTime),
)

destinations = Table(
    "destinations",
    metadata,
    Column("name", Text, primary_key=True),
    _required("address", Text),
    # The kinds of object that it takes, joined by commas.
    _required("objects", Text, default="sr,summary"),
    Column("delivered_at", UTCDateTime),
    # Why it cannot be reached just now, and since when.
    Column("error", Text),
    Column("failing_since", UTCDateTime),
)

#: The roll-up: anonymous counts of the studies that arrived on each day (UTC). See `rollup`.
days = Table(
    "days",
    metadata,
    Column("day", Date, primary_key=True),
    # The audit entry that last touched the day, and the one that its tally is as of.
    _required("changed", _Id),
    _required("counted", _Id, default=0),
    # Unix time before which it is not counted again.
    _required("rest_until", Double, default=0),
    Column("first_study_id", _Id),
    Column("last_study_id", _Id),
    _required("tally", JSON, default={}),
)

#: Totals that never fall, and the roll-up's place in the audit trail.
counters = Table("counters", metadata, Column("name", Text, primary_key=True), _required("value", Double))

"""The listener decodes nothing, so it takes an image that is resent in another syntax for a different one.

Once both have been analysed, their scores tell.
"""

from sqlalchemy import Connection, select

from cxr_pacs.inference.assessment import Assessment, Status
from cxr_pacs.pipeline import study_state
from cxr_pacs.store import assessments
from cxr_pacs.store.tables import images

#: Lossless encodings of one picture score within this of each other.
_SAME_PICTURE = 0.005


def merge(connection: Connection, image_id: int, assessment: Assessment) -> None:
    """If it is the same picture as its namesake, treat it as the repeat or the correction that it is."""
    image = connection.execute(select(images).where(images.c.id == image_id)).one()
    namesakes = (images.c.sop_instance_uid == image.sop_instance_uid) & ~images.c.superseded
    rivals = connection.execute(select(images).where(namesakes, images.c.id != image_id)).all()
    candidates = [
        rival
        for rival in rivals
        if rival.status == image.status
        and rival.transfer_syntax_uid != image.transfer_syntax_uid
        # Only scores are proof enough to move an image to another patient.
        and (rival.study_id == image.study_id or assessment.findings)
    ]
    outcomes = zip(candidates, assessments.load(connection, candidates), strict=True)
    twin = next((row for row, outcome in outcomes if _agree(assessment, outcome)), None)
    if twin is None:
        return
    connection.execute(images.update().where(namesakes).values(uid_conflict=len(rivals) > 1))
    if twin.study_id == image.study_id:
        connection.execute(images.update().where(images.c.id == image_id).values(superseded=True))
    else:
        old, new = sorted((twin, image), key=lambda row: row.id)
        study_state.move_image(connection, old.id, old.study_id, new.study_id)


def _agree(one: Assessment, other: Assessment) -> bool:
    ours, theirs = one.findings, other.findings
    return (
        one.status != Status.FAILED
        and (one.view, one.reason_code, ours.keys()) == (other.view, other.reason_code, theirs.keys())
        and all(abs(ours[key].probability - theirs[key].probability) <= _SAME_PICTURE for key in ours)
    )

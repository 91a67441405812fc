"""What `analyze --output` writes: the objects that the service would send, and each summary as a PNG."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from cxr_pacs.errors import UserError
from cxr_pacs.imaging.errors import UnreadableImage
from cxr_pacs.imaging.header import sop_class, text
from cxr_pacs.imaging.reader import open_image
from cxr_pacs.inference.assessment import Assessment
from cxr_pacs.inference.eligibility import study_owes_report
from cxr_pacs.reporting import wording
from cxr_pacs.reporting.content import Kind, Reference, ReportedImage, StudyReport
from cxr_pacs.reporting.drawing import draw_summary
from cxr_pacs.reporting.errors import UnreportableStudy
from cxr_pacs.reporting.identity import Identity
from cxr_pacs.reporting.reading import summary_png
from cxr_pacs.reporting.results import build_results

_STUDY_KEYS = ("StudyInstanceUID", "PatientID", "IssuerOfPatientID", "PatientName")
_LONGEST_STEM = 50


class ResultFolder:
    """Writes each study's results once its last file is in, so that pictures don't pile up in memory."""

    def __init__(self, folder: Path, paths: list[str]) -> None:
        self._folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"The folder {folder} could not be made: {error.strerror}.") from None
        self._places = {path: _place(path) for path in paths}
        self._awaited = Counter(place[0] for path in paths if (place := self._places[path]))
        self._studies: defaultdict[str, list[tuple[Path, ReportedImage]]] = defaultdict(list)
        self._files = 0
        self._without_study = 0

    def written(self, results: Iterable[tuple[str, Assessment]]) -> Iterator[tuple[str, Assessment]]:
        """Passes the results on unchanged."""
        for path, assessment in results:
            if place := self._places[path]:
                self._add(Path(path), place[0], ReportedImage(place[1], assessment))
            elif assessment.findings:
                self._write_picture(Path(path), assessment)
            yield path, assessment

    def account(self) -> str:
        lines = [f"Wrote {wording.count(self._files, 'file')} to {self._folder}."]
        if self._without_study:
            images = wording.count(self._without_study, "image")
            lines.append(f"No SR for {images}: an SR needs a DICOM file with a usable study and patient.")
        return "\n".join(lines)

    def _add(self, path: Path, study: str, image: ReportedImage) -> None:
        self._studies[study].append((path, image))
        if len(self._studies[study]) == self._awaited[study]:
            self._write_study(self._studies.pop(study))

    def _write_study(self, members: list[tuple[Path, ReportedImage]]) -> None:
        images = tuple(image for _, image in members)
        if not study_owes_report([image.assessment for image in images]):
            return
        source = next(path for path, image in members if image.assessment.owes_report)
        try:
            sr, *summaries = build_results(StudyReport(source, images), tuple(Kind))
        except UnreportableStudy:
            self._without_study += len(images)
            return
        self._write(source, "sr.dcm", sr.data)
        pictured = [path for path, image in members if image.assessment.picture is not None]
        for path, summary in zip(pictured, summaries, strict=True):
            self._write(path, "summary.dcm", summary.data)
            self._write(path, "summary.png", summary_png(summary.data))

    def _write_picture(self, path: Path, assessment: Assessment) -> None:
        self._without_study += 1
        if assessment.picture is not None:
            png = io.BytesIO()
            draw_summary(assessment).save(png, "PNG", compress_level=1)
            self._write(path, "summary.png", png.getvalue())

    def _write(self, source: Path, ending: str, data: bytes) -> None:
        """Named after the source, and numbered if that name is taken: nothing is ever overwritten."""
        stem = (source.stem if source.suffix[1:].isalpha() else source.name)[-_LONGEST_STEM:]
        names = (f"{stem}{f'-{number}' if number > 1 else ''}.{ending}" for number in count(1))
        target = next(self._folder / name for name in names if not (self._folder / name).exists())
        try:
            with target.open("xb") as file:
                file.write(data)
        except OSError as error:
            raise UserError(f"{target} could not be written: {error.strerror}.") from None
        self._files += 1


def _place(path: str) -> tuple[str, Reference] | None:
    """Whose study a file belongs to, and where in it; None if it doesn't say."""
    try:
        with open_image(path) as image:
            header = image.dataset
        identity = Identity.read(Path(path)).elements if header else None
    except (UnreadableImage, UnreportableStudy):
        return None
    if identity is None:
        return None
    reference = Reference(
        text(header, "SeriesInstanceUID"), sop_class(header), text(header, "SOPInstanceUID")
    )
    return repr([identity.get(keyword) for keyword in _STUDY_KEYS]), reference

"""Open a processed study in OHIF, check that both results show, and save docs/img/viewer.jpg.

    python -m scripts.viewer_screenshot

Needs the `test` extra, and Orthanc, its DICOMweb plugin, Chromium and npm. The browser reaches only the
Orthanc that this script starts.
"""

import argparse
import json
import shutil
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Page, Route, sync_playwright
from pydicom import dcmread

from cxr_pacs.inference.assessor import Assessor
from cxr_pacs.reporting.content import Kind, Reference, ReportedImage, StudyReport
from cxr_pacs.reporting.reading import read_report
from cxr_pacs.reporting.results import build_results
from tests.support.radiographs import CHEST
from tests.support.servers import Orthanc

OHIF = "@ohif/app@3.12.10"
DICOMWEB_PLUGIN = "/usr/share/orthanc/plugins/libOrthancDicomWeb.so"
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--use-angle=swiftshader",  # OHIF needs WebGL
    "--enable-unsafe-swiftshader",
]
OHIF_CONFIG = {
    "extensions": [],
    "modes": [],
    "showStudyList": True,
    "maxNumberOfWebWorkers": 1,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": {
                **dict.fromkeys(("qidoRoot", "wadoRoot"), "/dicom-web"),
                **dict.fromkeys(("imageRendering", "thumbnailRendering"), "wadors"),
                "enableStudyLazyLoad": True,
                "omitQuotationForMultipartRequest": True,
            },
        }
    ],
}


def fetch_ohif(folder: Path) -> Path:
    subprocess.run(["npm", "pack", "--silent", OHIF], cwd=folder, check=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as package:
        package.extractall(folder, filter="data")
    return folder / "package" / "dist"


def serve(route: Route, origin: str, ohif: Path) -> None:
    """OHIF's files come from disk, under Orthanc's origin."""
    path = urlsplit(route.request.url).path
    file = ohif / path.lstrip("/")
    if not route.request.url.startswith(f"{origin}/"):
        route.abort()
    elif path.startswith("/dicom-web/"):
        route.continue_()
    elif path == "/app-config.js":
        route.fulfill(body=f"window.config = {json.dumps(OHIF_CONFIG)};", content_type="text/javascript")
    else:
        route.fulfill(path=file if file.is_file() else ohif / "index.html")


def show_side_by_side(page: Page, summary: str) -> None:
    """As a reader would: choose two panes, then double-click a series into each."""
    page.locator(".cornerstone-canvas").wait_for()
    page.locator("[data-cy=Layout]").click()
    page.locator("[data-cy=Layout-1-0]").click()
    for pane, series in enumerate(("AI summary", "AI report")):
        page.locator("[data-cy=viewport-pane]").nth(pane).click()
        page.locator("[data-cy^=study-browser-thumbnail]", has_text=series).first.dblclick()
    for line in summary.splitlines():
        page.get_by_text(line).first.wait_for()
    page.locator("[data-cy=cine-player-close]").first.click()  # OHIF opens it for any capture
    page.mouse.move(0, 0)
    time.sleep(8)  # software WebGL gives no sign that it has drawn


def photograph(url: str, origin: str, ohif: Path, summary: str, output: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        context = browser.new_context(viewport={"width": 1920, "height": 780}, service_workers="block")
        context.set_default_timeout(90_000)
        context.route("**/*", lambda route: serve(route, origin, ohif))
        context.add_init_script("localStorage.setItem('shownTours', '[\"basicViewerTour\"]')")
        page = context.new_page()
        page.goto(url)
        try:
            show_side_by_side(page, summary)
        finally:
            page.screenshot(path=output, quality=85)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ohif", type=Path, help=f"the dist folder of {OHIF}, instead of fetching it")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs/img/viewer.jpg")
    arguments = parser.parse_args()

    header = dcmread(CHEST, stop_before_pixels=True)
    reference = Reference(header.SeriesInstanceUID, header.SOPClassUID, header.SOPInstanceUID)
    image = ReportedImage(reference, Assessor(pictures=True).assess(CHEST))
    results = build_results(StudyReport(CHEST, (image,)), list(Kind))
    summary = read_report(results[0].data).summary
    with (
        tempfile.TemporaryDirectory() as folder,
        Orthanc(Path(folder), Plugins=[DICOMWEB_PLUGIN], DicomServerEnabled=False) as pacs,
    ):
        for data in (CHEST.read_bytes(), *(result.data for result in results)):
            pacs.upload(data)
        origin = f"http://127.0.0.1:{pacs.http_port}"
        url = f"{origin}/viewer?StudyInstanceUIDs={header.StudyInstanceUID}"
        photograph(url, origin, arguments.ohif or fetch_ohif(Path(folder)), summary, arguments.output)
    print(summary, arguments.output, sep="\n")


if __name__ == "__main__":
    main()

"""Take docs/img/console.png: the real service, in Chromium, on a made-up site's history.

python -m benchmarks.screenshot
"""

import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image

from benchmarks import made_up_site
from cxr_pacs.store.schema import open_database
from tests.support.browser import signed_in
from tests.support.service import Service

TARGET = Path(__file__).parents[1] / "docs" / "img" / "console.png"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        service = Service(Path(folder), workers=1)
        service.settings.data_dir.mkdir()
        open_database(service.settings, migrate=True).close()
        made_up_site.fill(service.database, studies=28_000, days=100, scanners=3)
        made_up_site.roll_up(service.database)
        with service, signed_in(service.settings) as page:
            page.set_viewport_size({"width": 1200, "height": 1000})
            page.get_by_role("link", name="Overview").click()
            box = page.locator(".scanners").bounding_box()
            assert box
            picture = page.screenshot(
                clip={"x": 0, "y": 0, "width": 1200, "height": box["y"] + box["height"] + 14}
            )
    Image.open(BytesIO(picture)).convert("RGB").save(TARGET, optimize=True)


if __name__ == "__main__":
    main()

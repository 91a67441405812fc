import pytest

from cxr_pacs.imaging.reader import open_image
from tests.support.radiographs import to_bytes


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Decodes a data set, or the bytes of a file."""
    path = tmp_path_factory.mktemp("imaging") / "image"

    def radiograph(image, size=None, **options):
        path.write_bytes(image if isinstance(image, bytes) else to_bytes(image))
        with open_image(path) as opened:
            return opened.radiograph(size, **options)

    return radiograph


@pytest.fixture(scope="session")
def levels(read):
    """The 0..1 level of every pixel."""

    def of(image):
        grey = read(image).grey
        return (grey.values.astype(float) - grey.black) / (grey.white - grey.black)

    return of

"""`cxr-pacs demo`."""


def demo() -> None:
    raise NotImplementedError

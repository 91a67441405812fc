"""The whole round trip on one machine, with a stand-in PACS and real films."""

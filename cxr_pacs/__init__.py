"""Chest X-ray findings for any PACS."""

__version__ = "0.1.0"

PRODUCT = "cxr-pacs"
DISCLAIMER = "Research software, not a medical device."

"""Why a study can have no result objects."""

from cxr_pacs.errors import UserError


class UnreportableStudy(UserError):
    """No object can be filed safely under this study. Trying again will not help."""

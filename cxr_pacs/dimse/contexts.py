"""Which presentation contexts the listener accepts."""

from pydicom import uid
from pynetdicom.presentation import PresentationContext

VERIFICATION = uid.UID("1.2.840.10008.1.1")

_LOSSLESS = {
    uid.ExplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.RLELossless,
}
_OLDER = {uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian}
_LOSSY = {uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K}
_RANKS = {syntax: rank for rank, group in enumerate((_LOSSLESS, _OLDER, _LOSSY)) for syntax in group}

#: For these, refusing a syntax that we can't decode makes the sender offer another.
_DECODED_CLASSES = {uid.ComputedRadiographyImageStorage, uid.DigitalXRayImageStorageForPresentation}


def acceptable(proposals: list[PresentationContext]) -> list[PresentationContext]:
    """Narrow each proposal to its best syntax, and give the contexts to support.

    Every storage class is taken, private and future ones too, so that a PACS can forward whole studies.
    """
    syntaxes: dict[uid.UID, list[uid.UID]] = {}
    for proposal in proposals:
        if proposal.abstract_syntax and _is_served(proposal.abstract_syntax):
            best = _best_syntax(proposal.abstract_syntax, proposal.transfer_syntax)
            if best:
                proposal.transfer_syntax = [*best]
            syntaxes.setdefault(proposal.abstract_syntax, []).extend(best)
    return [_context(sop_class, found) for sop_class, found in syntaxes.items() if found]


def _is_served(sop_class: uid.UID) -> bool:
    is_storage = "Storage" in sop_class.name and "Commitment" not in sop_class.name
    return sop_class == VERIFICATION or is_storage or not sop_class.keyword


def _best_syntax(sop_class: uid.UID, offered: list[uid.UID]) -> list[uid.UID]:
    """Among equals the sender's first choice, which is the one that it needn't convert."""
    if sop_class in _DECODED_CLASSES:
        usable = [syntax for syntax in offered if syntax in _RANKS]
    else:
        usable = [syntax for syntax in offered if syntax.keyword and "Deflate" not in syntax.name]
    return sorted(usable, key=lambda syntax: _RANKS.get(syntax, len(_RANKS)))[:1]


def _context(sop_class: uid.UID, syntaxes: list[uid.UID]) -> PresentationContext:
    context = PresentationContext()
    context.abstract_syntax, context.transfer_syntax = sop_class, [*syntaxes]
    return context

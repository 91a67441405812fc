"""The error that is shown to a person as a sentence, not as a traceback."""


class UserError(Exception):
    """Something that the user can mend. The message names the cause and, where it can, the remedy."""

"""The error that commands show as one line, without a traceback."""


class NextclickError(Exception):
    """Something that the user can put right. The message names the cause."""

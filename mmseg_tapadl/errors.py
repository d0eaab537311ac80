"""The one exception for faults that a user can mend."""


class InputError(ValueError):
    """A file, argument or config value that cannot be used.

    The message names it and says what to do. The command line prints it without a traceback.
    """

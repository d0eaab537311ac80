"""The one exception for faults that a user can mend."""

from collections.abc import Collection


class InputError(ValueError):
    """A file, argument or config value that cannot be used.

    The message names it and says what to do. The command line prints it without a traceback.
    """


def check_choice(setting: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{setting}={value!r} is unknown. Choose from {', '.join(choices)}.")

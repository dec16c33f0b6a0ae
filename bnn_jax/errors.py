"""Errors that the user can mend. The command line prints them without a traceback and exits with 2."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in what the user supplied. The message names the cause and the fix."""


class DivergedError(UserError):
    """A fit left the range of sensible numbers."""


def unknown(kind: str, name: object, known: Iterable[str]) -> UserError:
    """The error for a name that is not among `known`, which suggests the nearest."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    listing = f" Choose from: {', '.join(choices)}." if choices else ""
    return UserError(f"Unknown {kind} '{name}'.{hint}{listing}")

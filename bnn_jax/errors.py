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
    listing = f" Choose from: {', '.join(choices)}." if choices else ""
    return UserError(f"Unknown {kind} '{name}'.{suggestion(name, choices)}{listing}")


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence, after a space, that names the nearest of `known`; or nothing, if none is near."""
    nearest = difflib.get_close_matches(str(name).lower(), sorted(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def other_format(file: object, found: object, readable: int) -> UserError:
    """The error for a stored file that a later version wrote."""
    return UserError(f"{file} has format {found!r:.20}, and this bnn_jax reads {readable}. Upgrade bnn_jax.")

"""Exceptions. An Engine and a Client raise the same ones for the same cause."""

import difflib
from collections.abc import Iterable

_LONGEST_LISTING = 800  # characters: ten lines of a terminal


class LinkpilotError(Exception):
    """The base of every error that linkpilot raises on purpose. Its message names the cause."""


class InvalidError(LinkpilotError, ValueError):
    """The request or file is malformed. Nothing changed."""


class NotFoundError(LinkpilotError, LookupError):
    """There is no such profile or link."""


class ConflictError(LinkpilotError):
    """The request contradicts what exists, such as other arms under a profile's name."""


class LimitError(LinkpilotError):
    """A stated limit would be passed. Nothing changed."""


class AccessError(LinkpilotError):
    """The credential is missing, wrong, or not good for this call."""


class UnavailableError(LinkpilotError):
    """The server, or the store behind it, cannot serve this now. A retry is safe."""


class DeadlineError(UnavailableError, TimeoutError):
    """No reply came in time. The request may or may not have been applied."""


class RejectedRowsWarning(UserWarning):
    """Some rows of a step were refused; `Decisions.rejected` lists them."""


def suggestion(word: str, choices: Iterable[str], listed_by: str = "") -> str:
    """The end of a message about an unknown word: the choices, and the nearest if one is near.

    Where they are too many to read, it names the command `listed_by` instead.
    """
    known = sorted(choices)
    listing = ", ".join(known)
    advice = f"choose from {listing}"
    if len(listing) > _LONGEST_LISTING:
        advice = f"see {listed_by}" if listed_by else f"choose from {len(known):,} in all"
    if nearest := difflib.get_close_matches(word[:100].lower(), known, n=1):
        return f"; did you mean {nearest[0]!r}? If not, {advice}"
    return f"; {advice}" if known else ""

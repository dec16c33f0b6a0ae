"""Finding the row that an id in a sheet means, after a spreadsheet may have rewritten it as a number."""

import collections
import re
from collections.abc import Collection, Iterable

_NUMBER = re.compile(r"(?:\+|(-))?0*(\d+)(?:[.,](\d*?)0*)?")


def as_number(text: str) -> str:
    """An id without the zeros that a spreadsheet drops, as from 00042 or 1.10."""
    match = _NUMBER.fullmatch(text)
    return f"{match[1] or ''}{match[2]}.{match[3] or ''}".removesuffix(".") if match else text


class Ids:
    """The ids that the source has now."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._all = set(ids)
        self._padded = collections.defaultdict(list)
        for text in self._all:
            if (bare := as_number(text)) != text:
                self._padded[bare].append(text)

    def __contains__(self, text: str) -> bool:
        return text in self._all

    def kept_zeros(self, texts: Iterable[str]) -> bool:
        """Whether some of a sheet's ids show that its zeros have not been stripped."""
        return bool(self._padded) and any(text in self._all and as_number(text) != text for text in texts)

    def candidates(self, text: str, asked: Collection[str] = (), intact: bool = False) -> list[str]:
        """The ids that `text` may be. Those that its sheet `asked` for come before any others."""
        bare = as_number(text)
        if text in self._all and (intact or bare != text):
            return [text]
        found = [bare] if bare in self._all else []
        if re.match(r"0\d", text):  # no spreadsheet adds zeros, so only the source can have lost them
            return [] if self._padded else found
        found += sorted(self._padded.get(bare, ()))
        return [name for name in found if name in asked] or found

    def current(self, stored: str) -> str:
        """A stored id as the source now spells it, if the source itself has lost its zeros."""
        bare = as_number(stored)
        return bare if not self._padded and bare in self._all else stored

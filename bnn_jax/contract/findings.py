"""What a check reports."""

import dataclasses
from typing import Literal

Topic = Literal["runs", "finite", "draws", "seeds", "rows", "compiles", "padding", "exactness"]


@dataclasses.dataclass(frozen=True)
class Finding:
    """`text` says what was seen. A fault also has a `remedy`; a "note" is neither for nor against the method."""

    topic: Topic
    verdict: Literal["ok", "note", "FAULT"]
    text: str
    remedy: str = ""

    @property
    def is_fault(self) -> bool:
        return self.verdict == "FAULT"

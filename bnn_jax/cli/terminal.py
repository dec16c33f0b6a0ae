"""Printing beside a progress bar. The bar shows on a terminal only; elsewhere there are plain lines."""

import logging
import sys

from tqdm import tqdm


def say(text: str) -> None:
    tqdm.write(text, file=sys.stdout)
    sys.stdout.flush()


def progress_bar(total: float, description: str = "") -> tqdm:
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left"
    return tqdm(total=total, desc=description, bar_format=layout, disable=None, leave=False, smoothing=0)


class WarningHandler(logging.Handler):
    """Shows each of the library's warnings once, on standard error."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._shown:
            self._shown.add(message)
            tqdm.write(f"warning: {message}", file=sys.stderr)

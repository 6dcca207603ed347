"""The apostrophe that keeps a spreadsheet from running a cell as a formula."""

import re

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
# After a sign, a digit starts no name of a cell or a function. With no operator either, there is nothing to run.
_NUMBER = re.compile(r"[+-][.,]?\d[\w .,]*")
# In UTF-8, every cell that is guarded starts with one of these: an apostrophe, a sign or a space, of any width.
FIRST_BYTES = bytes(range(ord(" ") + 1)) + b"'=+-@\xc2\xe1\xe2\xe3\xef"


def guarded(cell: str) -> str:
    """A cell that only looks guarded gets one more apostrophe, so that it too comes back as it was."""
    bare = cell.lstrip("'")
    return "'" + cell if _FORMULA.match(bare) and not _NUMBER.fullmatch(bare) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and guarded(cell[1:]) == cell else cell

"""How the codes of a classification nest."""

from collections.abc import Iterator, Sequence

from streamhier.reading.labels import LabelSyntax, bare_uri
from streamhier.reading.values import BadRow, OverLimit, shown


def code_paths(codes: Sequence[str], syntax: LabelSyntax) -> Iterator[tuple[str, ...]]:
    """Each code's path. A range such as "31-33" stands in for the top-level codes that it covers, or above those that
    are listed. Among numbers, a code of letters alone is a section, which holds the codes that follow it."""
    ranges = [(code, ends) for code in codes if (ends := syntax.code_range(code))]
    ranges.sort(key=lambda one: one[1][1], reverse=True)
    ranges.sort(key=lambda one: one[1][0])  # so that each comes before those that it holds
    sectioned = 0 < sum(map(str.isalpha, codes)) < sum(code[:1].isdigit() for code in codes)
    listed, above = set(codes) if ranges else set(), dict[str, tuple[str, ...]]()
    section, previous = tuple[str, ...](), ""
    for code in codes:
        if sectioned and code.isalpha():
            if previous.isalpha():
                raise BadRow(f"no code follows the section {shown(previous)}; put each section above its codes")
            section, previous = (code,), code
            yield section
            continue
        path, previous = syntax.prefixes(code), code
        path = path[1:] if section and len(path[0]) == 1 < len(path) else path  # That length was the sections'.
        if ranges:
            top = path[0]
            if top not in above:
                low, high = syntax.code_range(top) or (top, top)
                above[top] = tuple(name for name, ends in ranges if ends[0] <= low and high <= ends[1] and name != top)
            path = above[top] + path[bool(above[top]) and top not in listed :]
        yield section + path


def fits(code: str, syntax: LabelSyntax) -> bool:
    if syntax.code_separator:
        return syntax.code_separator in code
    try:
        return bool(syntax.code_levels and syntax.prefixes(code))
    except (BadRow, OverLimit):
        return len(code) in syntax.code_levels


def nesting_separator(codes: Sequence[str]) -> str | None:
    """The mark before which nearly every code ends in another.

    None where "01.11" lies under "01.1", as it does unless the parts count on from "01.9" to "01.10".
    """
    listed = set(codes)
    for mark in ".-_/:":
        parents = {code: code.rpartition(mark)[0] for code in listed if mark in code}
        counted = {parent for parent in set(parents.values()) if {f"{parent}{mark}9", f"{parent}{mark}10"} <= listed}
        extended = sum(code[:-1] in listed and parent not in counted for code, parent in parents.items())
        found = sum(parent in listed for parent in parents.values())
        if found > 0.9 * len(parents) > 0.3 * len(listed) and extended < found / 5:
            return mark
    return None


def code_column(rows: Sequence[Sequence[str]], separator: str | None) -> int | None:
    """Of rows that are each a code and a title, which of the two is the code."""
    if rows and all(bare_uri(cells[0]) != cells[0] for cells in rows) and max(map(len, rows)) > 1:
        return None if any(bare_uri(cell) != cell for cells in rows for cell in cells[1:]) else 0
    for at in (0, 1) if len(rows) > 1 and all(len(cells) == 2 for cells in rows) else ():
        codes, titles = [cells[at] for cells in rows], [cells[1 - at] for cells in rows]
        coded = all(map(_is_code, codes)) and len(set(codes)) == len(rows) and set(codes).isdisjoint(titles)
        titled = sum(map(_is_code, titles)) < len(rows) / 2 and not any(">" in title for title in titles)
        listed = at == 0 and len(set(titles)) > 0.9 * len(rows) and not (separator and separator in "".join(titles))
        if coded and titled and (listed or nesting_separator(codes)):
            return at
    return None


def _is_code(name: str) -> bool:
    return " " not in name and any(map(str.isdigit, name))


def are_codes(names: Sequence[str]) -> bool:
    return len(set(names)) == len(names) < 2 * sum(map(_is_code, names))

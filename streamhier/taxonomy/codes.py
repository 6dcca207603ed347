"""How the codes of a classification nest."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from streamhier.reading.labels import RANGE, LabelSyntax
from streamhier.reading.values import BadRow, OverLimit, shown

_CODE = re.compile(r"\S*\d\S*|[A-Z]{1,5}\.?|\d[\d ]+")
_WILDCARD = re.compile(r"(?<=\w)[-.]?(xx+|XX+|\*+)$")
_NUMBERED = re.compile(r"(\D*)([1-9]\d{0,17}|0)")


def is_code(name: str) -> bool:
    return bool(_CODE.fullmatch(name))


def fits(code: str, syntax: LabelSyntax) -> bool:
    if syntax.code_separator:
        return syntax.code_separator in code
    try:
        return bool(syntax.code_levels and syntax.prefixes(code))
    except (BadRow, OverLimit):
        return len(code) in syntax.code_levels


def code_paths(codes: Sequence[str], syntax: LabelSyntax) -> Iterator[tuple[str, ...]]:
    """Each code's path: its prefixes as `syntax` has them, or else those that are listed.

    A range such as "31-33" stands in for the top-level codes that it covers, or above those that are listed. Among
    numbers, a code of letters is a section, which holds the codes that follow it.
    """
    wild = _have_wildcards(codes)
    sectioned = 0 < sum(map(_is_section, codes)) < sum(code[:1].isdigit() for code in codes)
    prefixes: Callable[[str], tuple[str, ...]] = syntax.prefixes
    if syntax.has_codes and not wild:
        spans = {code: ends for code in codes if (ends := syntax.code_range(code))}
    else:
        matches = filter(None, map(RANGE.fullmatch, () if wild else codes))
        spans = {one[0]: (one[1], one[2]) for one in matches if len(one[1]) == len(one[2]) and one[1] < one[2]}
        spans = spans if len(spans) < len(codes) / 2 else {}
        prefixes = _listed_prefixes(
            [code for code in codes if code not in spans and not (sectioned and _is_section(code))]
        )
    ranges = sorted(spans, key=lambda name: spans[name][1], reverse=True)
    ranges.sort(key=lambda name: spans[name][0])  # so that each comes before those that it holds
    listed, above = set(codes) if ranges else set(), dict[str, tuple[str, ...]]()
    section, previous = tuple[str, ...](), ""
    for code in codes:
        if sectioned and _is_section(code):
            if _is_section(previous):
                raise BadRow(f"no code follows the section {shown(previous)}; put each section above its codes")
            section, previous = (code,), code
            yield section
            continue
        path, previous = prefixes(code), code
        path = path[1:] if section and len(path[0]) == 1 < len(path) and syntax.has_codes else path  # the sections'
        if ranges and path:
            if (top := path[0]) not in above:
                low, high = spans.get(top, (top, top))
                holds = (one for one in ranges if spans[one][0] <= low and high[: len(spans[one][1])] <= spans[one][1])
                above[top] = tuple(one for one in holds if one != top)
            is_replaced = above[top] and top not in listed
            path = above[top] + (path[1:] if is_replaced else path)
        yield section + path


def _have_wildcards(codes: Sequence[str]) -> bool:
    """As in 10-XX and 10Axx. Where X is a letter like any other, some code goes on from it, or ends before it."""
    marked = {code for code in codes if _WILDCARD.search(code)}
    stems, lengths = {_WILDCARD.sub("", code) for code in marked}, set(map(len, marked))
    goes_on = any(code[:length] in marked for length in lengths for code in codes if len(code) > length)
    return bool(marked) and not goes_on and stems.isdisjoint(codes)


def _is_section(code: str) -> bool:
    return code.isalpha() or (" " in code and code[0].isalpha())


def _listed_prefixes(codes: Sequence[str]) -> Callable[[str], tuple[str, ...]]:
    """A code's stem is what its children start with: 10 for 10-XX, 1.2. for 1.2, and 14 for a padded 1400."""
    mark, levels = _nesting_separator(codes), next(iter(padded_levels(codes)), ())
    wild = _have_wildcards(codes)

    def stem(code: str) -> str:
        padded = (code[:at] for at in levels if not code[at : levels[-1]].strip("0.- "))
        return next(padded, (_WILDCARD.sub("", code) if wild else code).removesuffix(mark or ".") + mark)

    stems = {code: stem(code) for code in codes}
    owners = {own: code for code, own in reversed(stems.items())}
    lengths = sorted(set(map(len, owners)))

    def prefixes(code: str) -> tuple[str, ...]:
        own = stems.get(code, "")
        return (*(owners[own[:at]] for at in lengths if 0 < at < len(own) and own[:at] in owners), code)

    return prefixes


def listed_parents(cells: Sequence[str]) -> dict[str, str]:
    """Empty, unless these are codes that nest. Sections and ranges count only where no prefix does."""
    codes = list(dict.fromkeys(filter(None, cells)))
    if len(codes) < 3 or sum(map(is_code, codes)) <= 0.6 * len(codes) or _are_serial(codes):
        return {}
    numbered = sum(any(map(str.isdigit, code)) for code in codes) > len(codes) / 2
    prefixes = _listed_prefixes(codes)
    parents = {code: path[-2] for code in codes if len(path := prefixes(code)) > 1}
    is_spanned = not {one[1] for one in map(RANGE.fullmatch, codes) if one}.isdisjoint(codes)
    if numbered and not parents and (is_spanned or (_is_section(codes[0]) and not _is_section(codes[1]))):
        with suppress(BadRow):
            paths = code_paths(codes, LabelSyntax())
            parents = {code: path[-2] for code, path in zip(codes, paths, strict=True) if len(path) > 1}
    shortest = min(len(code) for code in codes if not (numbered and _is_section(code)))
    longer = sum(len(code) > shortest for code in codes)
    return parents if len(parents) > max(0.3 * len(codes), (0.5 if numbered else 0.9) * longer - 0.01) else {}


def _are_serial(codes: Sequence[str]) -> bool:
    """12 starts with 1 by chance. Serial numbers leave few gaps, or end in any digit; a class has few children."""
    if not all(matches := list(map(_NUMBERED.fullmatch, codes))):
        return False
    starts, numbers = {one[1] for one in matches if one}, [int(one[2]) for one in matches if one]
    if len(set(map(len, codes))) == 1:
        return False
    if (len(starts) == 1 and starts != {""}) or len(codes) >= 0.8 * len(starts) * (max(numbers) - min(numbers) + 1):
        return True
    late, count = sum(5 <= number % 10 <= 8 for number in numbers), len(codes)
    if list(codes) != sorted(codes):  # In any other order than an outline's, it takes more to tell.
        return late > min(0.3 * count, 0.4 * count - 1.5 * math.sqrt(count))
    return late > 0.3 * count if count >= 30 else {10, 11} <= set(numbers) and max(numbers) < 20


def padded_levels(codes: Sequence[str]) -> list[tuple[int, ...]]:
    """The lengths at which codes that are padded with zeros nest. There is a second choice where 110 may be the parent
    of 111, or may just follow 109."""
    listed = {re.sub(r"(?<=\d{4})-\d$", "", code) for code in codes}  # without a check digit
    digits = sorted(re.sub(r"[-. ]", "", code) for code in listed)
    if len(set(map(len, listed))) != 1 or not "".join(digits).isdecimal() or len(digits[0]) > 18:
        return []
    if len(digits) >= 0.95 * (int(digits[-1]) - int(digits[0]) + 1):
        return []
    sample, levels, sure = sorted(listed)[:: len(listed) // 5000 + 1], list[int](), list[int]()
    zeros = re.sub(r"\d", "0", sample[0])
    for at in range(1, len(zeros)):
        share = sum(code[:at] + zeros[at:] in listed for code in sample) / len(sample)
        if zeros[at - 1] == "0" and share >= (0.6 if levels else 0.9):
            heads = [code for code in sample if code[at:] == zeros[at:] and code[at - 1] != "0"]
            counted = sum(f"{code[: at - 1]}{int(code[at - 1]) - 1}9{zeros[at + 1 :]}" in listed for code in heads)
            levels, sure = [*levels, at], sure + ([at] if counted <= 0.8 * len(heads) else [])
    return list(dict.fromkeys((*own, len(zeros)) for own in (levels, sure))) if levels else []


def _nesting_separator(codes: Sequence[str]) -> str:
    """The mark before which nearly every code ends in another.

    Empty where "01.11" lies under "01.1", as it does unless the parts count on from "01.9" to "01.10".
    """
    listed = {code.removesuffix(".") for code in codes}
    for mark in ".-_/:":
        parents = {code: code.rpartition(mark)[0] for code in listed if mark in code}
        counted = {parent for parent in set(parents.values()) if {f"{parent}{mark}9", f"{parent}{mark}10"} <= listed}
        stems = ((code[:-1], code[:-2], parent) for code, parent in parents.items() if parent not in counted)
        extended = sum(any(one in listed and one != parent for one in own) for *own, parent in stems)
        found = sum(parent in listed for parent in parents.values())
        if found > 0.9 * len(parents) > 0.3 * len(listed) and extended < found / 5:
            return mark
    return ""

"""Signs that a name or an id of one edition of a taxonomy means something else in the next."""

import re
from collections import defaultdict
from collections.abc import Iterator

from streamhier.taxonomy.lookup import spelling
from streamhier.taxonomy.tree import Taxonomy

_CATCH_ALL = re.compile(
    r"(all |the )?(others?|misc|miscellaneous|miscellany|general|various|rest|more|unspecified|unclassified"
    r"|uncategori[sz]ed|unsorted|unknown|none|n\.?e\.?[cs]|n\.?o\.?s|not (elsewhere|otherwise) \w+|accessories|parts"
    r"|supplies|autres?|divers\w*|sonstige\w*|andere[sn]?|allgemein\w*|verschiedenes|otr[oa]s?|outr[oa]s?|vari[oe]s?"
    r"|altr[oie]|overige?|övrig\w*|øvrig\w*|ann?et|andet|muut?|inne|pozostałe|ostatní|egyéb|diğer|проч\w+|друг[ои]е"
    r"|разное|інше|άλλα|其他|其它|その他|기타|أخرى)(\W+(items|products|goods|stuff|topics|other|misc))?\W*",
    re.IGNORECASE,
)
_STEM = 4  # letters, so that "Dairies" is like "Dairy products"
_MOST_COMPARED = 20


def is_catch_all(name: str) -> bool:
    """Whether it is one of the names that any branch may have."""
    return bool(_CATCH_ALL.fullmatch(name))


def reused_ids(old: Taxonomy, new: Taxonomy) -> Iterator[tuple[int, int, str]]:
    """Each old node, its namesake and the evidence, where a title has passed from one id to another.

    A title that is merely unlike the old one proves nothing: it may be a synonym or a translation.
    """
    if not (old.has_titles and new.has_titles and old.has_ids and new.has_ids):
        return
    nodes = [{side.names.get(node): node for node in side.nodes.tolist()} for side in (old, new)]
    titles = [
        {name: side.titles.get(node) for name, node in own.items()} for side, own in zip((old, new), nodes, strict=True)
    ]
    before, after = (
        _Titles({name: title for name, title in own.items() if title and title != other.get(name)})
        for own, other in (titles, titles[::-1])
    )
    for name in sorted(before.titles.keys() & after.titles.keys()):
        was, now = before.titles[name], after.titles[name]
        for title, among, side, own in (now, before, old, nodes[0]), (was, after, new, nodes[1]):
            nearer = among.within(_distance(was, now) / 2, title)
            # A title may pass up or down its own branch, which leaves the documents where they belong.
            others = [
                one
                for one in nearer
                if own[one] not in side.lineage(own[name]) and own[name] not in side.lineage(own[one])
            ]
            if others:
                evidence = f'{others[0]} {"was" if side is old else "is"} "{among.titles[others[0]]}"'
                yield nodes[0][name], nodes[1][name], f'{name} was "{was}" and is now "{now}", while {evidence}'
                break


class _Titles:
    def __init__(self, titles: dict[str, str]) -> None:
        self.titles, self._holders = titles, defaultdict(list)
        for name, title in titles.items():
            for key in {spelling(title), *_stems(title)}:
                self._holders[key].append(name)

    def within(self, distance: float, title: str) -> list[str]:
        """The ids whose titles are nearer than that, among those that share the rarest words."""
        holders = sorted((self._holders.get(key, []) for key in [spelling(title), *sorted(_stems(title))]), key=len)
        names = [name for some in holders for name in some[:_MOST_COMPARED]][:_MOST_COMPARED]
        return [name for name in names if _distance(title, self.titles[name]) < distance]


def _stems(title: str) -> set[str]:
    return {word[:_STEM] if word.isalpha() else word for word in re.findall(r"\w+", title.casefold())}


def _distance(one: str, other: str) -> float:
    """The share of their words that only one has. It is 0 only for spellings of one title."""
    ones, others = _stems(one), _stems(other)
    return 0 if spelling(one) == spelling(other) else max(len(ones ^ others), 0.5) / max(len(ones) + len(others), 1)

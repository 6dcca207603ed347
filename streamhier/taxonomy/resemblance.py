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
    """Each old node, its namesake and the evidence, where a title has passed from one id to another: it is twice as
    near to the other id's as either id's two titles are to each other; or its words are now all under the other id, and
    none is under its own.

    A title that is merely unlike the old one proves nothing: it may be a synonym or a translation.
    """
    if not (old.has_titles and new.has_titles and old.has_ids and new.has_ids):
        return
    before, after = _Changed(old, new), _Changed(new, old)
    both = sorted(before.titles.keys() & after.titles.keys())
    changes = {name: before.titles[name].distance(after.titles[name]) for name in both}
    for name in filter(changes.get, both):
        was, now = before.titles[name], after.titles[name]
        for title, side, verb in (now, before, "was"), (was, after, "is"):
            alike = {other: side.titles[other] for other in side.like(title)}
            near = (
                other
                for other, theirs in alike.items()
                if 2 * title.distance(theirs) < min(changes[name], changes.get(other, 1))
                or (changes[name] == 1 == changes.get(other, 1) and title.shares_all_words(theirs))
            )
            if other := next((other for other in near if not side.in_line(name, other)), None):
                evidence = f'"{was.text}" and is now "{now.text}", while {other} {verb} "{side.titles[other].text}"'
                yield before.nodes[name], after.nodes[name], f"{name} was {evidence}"
                break


class _Title:
    def __init__(self, text: str) -> None:
        self.text, self.spelling = text, spelling(text)
        self.stems = {word[:_STEM] if word.isalpha() else word for word in re.findall(r"\w+", text.casefold())}

    def distance(self, other: "_Title") -> float:
        """The share of their words that only one has. It is 0 only for spellings of one title."""
        apart = 0 if self.spelling == other.spelling else max(len(self.stems ^ other.stems), 0.5)
        return apart / max(len(self.stems) + len(other.stems), 1)

    def shares_all_words(self, other: "_Title") -> bool:
        """Whether one has all those of the other, as "Beers and ales" has of "Beer"."""
        return not is_catch_all(self.text) and (self.stems <= other.stems or other.stems <= self.stems)


class _Changed:
    """The titles of one edition that the other does not have under the same id."""

    def __init__(self, own: Taxonomy, other: Taxonomy) -> None:
        self._taxonomy, self._holders = own, defaultdict(list)
        self.nodes = {own.names.get(node): node for node in own.nodes.tolist()}
        theirs = dict(zip(other.names.tolist(), other.titles.tolist(), strict=True))
        texts = {name: own.titles.get(node) for name, node in self.nodes.items()}
        self.titles = {name: _Title(text) for name, text in texts.items() if text and text != theirs.get(name)}
        for name, title in self.titles.items():
            for key in {title.spelling, *title.stems}:
                self._holders[key].append(name)

    def like(self, title: _Title) -> list[str]:
        """Some ids whose titles share its rarest words."""
        holders = sorted((self._holders.get(key, []) for key in [title.spelling, *sorted(title.stems)]), key=len)
        return [name for some in holders for name in some[:_MOST_COMPARED]][:_MOST_COMPARED]

    def in_line(self, *names: str) -> bool:
        """Whether one is above the other. A title that passes along its branch leaves documents where they belong."""
        one, other = (self.nodes[name] for name in names)
        return one in self._taxonomy.lineage(other) or other in self._taxonomy.lineage(one)

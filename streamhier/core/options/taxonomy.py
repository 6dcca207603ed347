"""The options that describe a taxonomy file. This module imports nothing heavy, because `--help` needs it."""

from dataclasses import dataclass, fields
from typing import Any

from streamhier.core.errors import OptionError
from streamhier.core.options.checks import settle
from streamhier.core.options.declaring import declared, switch
from streamhier.core.options.naming import Option, option
from streamhier.core.options.reading import checked_storage, column_names

TAXONOMY_FORMATS = ("paths", "pairs", "child-parent", "children", "table", "codes", "indented", "flat", "json", "skos")
COLUMN_ROLES = ("id", "parent", "title", "description", "path", "depth")
_OF_ONE_FILE = ("taxonomy_sheet", "taxonomy_encoding", "taxonomy_delimiter")


@dataclass(frozen=True)
class TaxonomyLayout:
    """Whatever is left unset is told from the file. A column is given by its name, or by its number from 1."""

    GROUP = "Reading the taxonomy"

    taxonomy_format: str | None = declared(
        None, "NAME", f"One of {', '.join(TAXONOMY_FORMATS)}.", shown="from the file"
    )
    taxonomy_id: str | None = declared(None, "COL", "Its column of ids or codes.", shown="by name")
    taxonomy_parent: str | None = declared(None, "COL", "Its column of parents.", shown="by name")
    taxonomy_title: str | None = declared(None, "COL", "Its column of titles.", shown="by name")
    taxonomy_description: str | None = declared(None, "COL", "Its column of descriptions.", shown="by name")
    taxonomy_path: str | None = declared(None, "COL", "Its column of whole paths.", shown="by name")
    taxonomy_depth: str | None = declared(None, "COL", "Its column of depths, where each row follows its parent.")
    taxonomy_level: tuple[str, ...] = declared((), "COL", "Repeat for one column a level.", shown="by name", many=True)
    taxonomy_header: int | None = declared(None, "LINE", "As --header, for the taxonomy.", number=int)
    taxonomy_sheet: str | None = declared(None, "NAME", "As --sheet, for the taxonomy.")
    taxonomy_encoding: str | None = declared(None, "NAME", "As --encoding, for the taxonomy.")
    taxonomy_delimiter: str | None = declared(None, "CHAR", "As --delimiter, for the taxonomy.")
    language: str | None = declared(None, "CODES", "Of the taxonomy's titles and other names, such as fi or en,de.")

    def __post_init__(self) -> None:
        if self.taxonomy_format is not None and self.taxonomy_format not in TAXONOMY_FORMATS:
            choices = ", ".join(TAXONOMY_FORMATS)
            raise OptionError(f"{option.taxonomy_format} must be one of {choices}, not {self.taxonomy_format!r}")
        for name in (*(f"taxonomy_{role}" for role in COLUMN_ROLES), "language"):
            if (value := getattr(self, name)) is not None and not (isinstance(value, str) and value.strip(", \t\n")):
                raise OptionError(f"{Option(name)} must be text that is not empty, not {value!r}")
        settle(self, taxonomy_delimiter=checked_storage(self, "taxonomy_"))
        settle(self, taxonomy_level=column_names(option.taxonomy_level, self.taxonomy_level))
        if sum(map(bool, (self.taxonomy_parent, self.taxonomy_path, self.taxonomy_depth, self.taxonomy_level))) > 1:
            raise OptionError(
                f"give only one of {option.taxonomy_parent}, {option.taxonomy_path}, {option.taxonomy_depth} and "
                f"{option.taxonomy_level}"
            )

    @property
    def columns(self) -> dict[str, str]:
        """The columns that are named, by role, apart from the levels."""
        return {role: name for role in COLUMN_ROLES if (name := getattr(self, f"taxonomy_{role}"))}

    @property
    def named(self) -> list[str]:
        return [*self.columns.values(), *self.taxonomy_level]

    def given(self) -> dict[str, Any]:
        values = {one.name: getattr(self, one.name) for one in fields(TaxonomyLayout)}
        return {name: value for name, value in values.items() if value not in (None, ())}

    def lasting(self) -> "TaxonomyLayout":
        """What a model remembers for the next edition: all but how this one file is stored."""
        return TaxonomyLayout(**{name: value for name, value in self.given().items() if name not in _OF_ONE_FILE})

    def following(self, remembered: "TaxonomyLayout") -> "TaxonomyLayout":
        """Whoever names a format or a column describes the file anew, apart from its language."""
        earlier = {"language": remembered.language} if self.named or self.taxonomy_format else remembered.given()
        return TaxonomyLayout(**earlier | self.given())


@dataclass(frozen=True)
class TaxonomyOptions(TaxonomyLayout):
    # From Python, it may also be an iterable of paths, or a nested dict.
    taxonomy: Any = declared(None, "FILE", "The taxonomy, if the documents' own paths are not to make it.", common=True)
    titles: bool = switch("Count a class's title and description as a document.", default=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.taxonomy is None and (given := list(self.given())):
            raise OptionError(f"{Option(given[0])} describes a taxonomy; give that with {option.taxonomy}")

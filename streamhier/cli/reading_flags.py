"""The flags that say how documents and taxonomies are read."""

import click

from streamhier.cli.flags import option, together
from streamhier.reading.options import FORMATS, USUAL_REJECTS, ReadOptions
from streamhier.taxonomy.files import TAXONOMY_FORMATS

reading = together(
    option("--text", metavar="COL", multiple=True, help="A column of text; repeat for several.", default="by name"),
    option(
        "--label",
        metavar="COL",
        multiple=True,
        help="The label column; repeat for one column a level.",
        default="by name",
    ),
    option("--id", metavar="COL", help="The column of document ids.", default="by name"),
    option("--format", metavar="NAME", help=f"One of {', '.join(FORMATS)}.", default="from the file"),
    option("--encoding", metavar="NAME", help="Of text files, such as cp1251.", default="from the file"),
    option("--delimiter", metavar="CHAR", help="Between a table's cells.", default="from the file"),
    option("--separator", metavar="TEXT", help="Between the levels of a path.", default=">"),
    option("--label-separator", metavar="TEXT", help="Between several labels in one cell."),
    option(
        "--code-levels", metavar="2,4,6", help="Labels are codes, whose prefixes of these lengths are their ancestors."
    ),
    option("--sheet", metavar="NAME", help="Of a workbook."),
    option(
        "--on-error", type=click.Choice(["stop", "skip"]), help="What a bad row does.", default=ReadOptions.on_error
    ),
    option("--rejects", metavar="FILE", help="Where skipped rows go.", default=USUAL_REJECTS),
)
taxonomy = together(
    option("--taxonomy", metavar="FILE", help="The taxonomy, if the documents' own paths are not to make it."),
    option("--taxonomy-format", metavar="NAME", help=f"One of {', '.join(TAXONOMY_FORMATS)}.", default="from the file"),
)

"""The flags that say how documents and taxonomies are read."""

import click

from streamhier.cli.flags import option, switch, together
from streamhier.options.reading import FORMATS, USUAL_REJECTS, ReadOptions
from streamhier.options.taxonomy import TAXONOMY_FORMATS

reading = together(
    option("--text", metavar="COL", multiple=True, help="A column of text; repeat for several.", default="by name"),
    option(
        "--label",
        metavar="COL",
        multiple=True,
        help="The label column; repeat for one column a level.",
        default="by name",
    ),
    option("--vector", metavar="COL", help="A column of embeddings, each a list of numbers."),
    option("--id", metavar="COL", help="The column of document ids.", default="by name"),
    option("--format", metavar="NAME", help=f"One of {', '.join(FORMATS)}.", default="from the file"),
    option("--encoding", metavar="NAME", help="Of text files, such as cp1251.", default="from the file"),
    option("--delimiter", metavar="CHAR", help="Between a table's cells.", default="from the file"),
    option("--separator", metavar="TEXT", help="Between the levels of a path.", default=">"),
    option("--label-separator", metavar="TEXT", help="Between several labels in one cell."),
    option(
        "--code-levels", metavar="2,4,6", help="Labels are codes, whose prefixes of these lengths are their ancestors."
    ),
    switch("--padded-codes", help="With --code-levels: a code's ancestors are filled up with zeros, as 1400 is."),
    option("--code-separator", metavar="TEXT", help="Labels are codes, whose prefixes up to this are their ancestors."),
    switch("--skip-empty-levels", help="Pass over an empty level in the middle of a path."),
    option("--nowhere", metavar="LABEL", help="The label of documents that belong nowhere in the taxonomy."),
    option(
        "--header", type=int, metavar="LINE", help="The line of a table's header; 0 for none.", default="from the file"
    ),
    option("--sheet", metavar="NAME", help="Of a workbook."),
    option(
        "--on-error", type=click.Choice(["stop", "skip"]), help="What a bad row does.", default=ReadOptions.on_error
    ),
    option("--rejects", metavar="FILE", help="Where skipped rows go.", default=USUAL_REJECTS),
    switch("--as-is", help="Learn the input as it is read, in spite of signs that it was misread."),
)
taxonomy = together(
    option("--taxonomy", metavar="FILE", help="The taxonomy, if the documents' own paths are not to make it."),
    option("--taxonomy-format", metavar="NAME", help=f"One of {', '.join(TAXONOMY_FORMATS)}.", default="from the file"),
    option("--taxonomy-id", metavar="COL", help="Its column of ids or codes.", default="by name"),
    option("--taxonomy-title", metavar="COL", help="Its column of titles.", default="by name"),
    option("--taxonomy-description", metavar="COL", help="Its column of descriptions.", default="by name"),
    option("--taxonomy-parent", metavar="COL", help="Its column of parents.", default="by name"),
    option("--taxonomy-path", metavar="COL", help="Its column of whole paths.", default="by name"),
    option("--taxonomy-level", metavar="COL", multiple=True, help="Repeat for one column a level.", default="by name"),
    option("--taxonomy-depth", metavar="COL", help="Its column of depths, where each row follows its parent."),
    option("--taxonomy-header", type=int, metavar="LINE", help="As --header, for the taxonomy."),
    option("--taxonomy-sheet", metavar="NAME", help="As --sheet, for the taxonomy."),
    option("--taxonomy-encoding", metavar="NAME", help="As --encoding, for the taxonomy."),
    option("--taxonomy-delimiter", metavar="CHAR", help="As --delimiter, for the taxonomy."),
    option("--language", metavar="CODE", help="Of the taxonomy's titles and other names, such as fi."),
)

"""Reading a taxonomy with short keywords, and looking at what was read."""

from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.taxonomy import TaxonomyLayout
from streamhier.taxonomy import loading

SYNTAX = ("separator", "code_levels", "code_separator", "padded_codes", "skip_empty_levels")


def read_taxonomy(source, *, labels=(), language=None, **options):
    reading = ReadOptions(**{name: options.pop(name) for name in SYNTAX if name in options})
    layout = TaxonomyLayout(language=language, **{f"taxonomy_{name}": value for name, value in options.items()})
    return loading.read_taxonomy(source, layout, reading, set(labels))


def routes(outline):
    def of(node):
        if node < 0:
            return [""]
        return [f"{above}/{outline.names[node]}" for parent in outline.parents[node] for above in of(parent)]

    return sorted(route[1:] for node in range(len(outline.names)) for route in of(node))

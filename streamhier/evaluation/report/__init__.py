"""A model and its results as HTML: a page for the browser, and a summary for notebooks."""

"""Programs for people who try or develop streamhier. They are not part of the installed package."""

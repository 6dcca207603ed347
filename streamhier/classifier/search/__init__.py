"""From vectors to candidates: a beam search down the tree, and a second stage that orders what it finds."""

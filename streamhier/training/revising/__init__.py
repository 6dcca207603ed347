"""Reading what a change brings, and revising a model's documents, taxonomy and rules by it. Nothing is learned here."""

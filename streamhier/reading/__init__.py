"""Readers: any source of documents, as blocks that workers parse into batches."""

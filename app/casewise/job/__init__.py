"""The offline work: from a table to a published version, and edits of a version's cases."""

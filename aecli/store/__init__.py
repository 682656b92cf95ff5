"""The HDF5 schema, atomic writing and history. docs/file-format.md describes the result."""

"""The bare repositories on disk, and the servers that they follow."""

"""The weights file, and the zoo of those that ship. docs/weights.md describes the format."""

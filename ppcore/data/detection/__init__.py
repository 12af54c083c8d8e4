"""Labelled folders, read as they are.

`discover` finds the format and the splits, one module a format parses them into `RawAnnotations`,
`verify` holds those against the images, and `cache` keeps the `CheckedSet` until a file changes.
"""

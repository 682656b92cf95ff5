"""How `info` prints a kind of file: `show(stored, facts)` in a module of the kind's name.

A kind with no module here has its facts printed as they are.
"""

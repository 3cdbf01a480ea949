"""The one model of rounding error. It imports no framework.

A front end turns its own programs into the form of `program`, or writes them with `maths`.
"""

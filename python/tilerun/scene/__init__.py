"""Runs scenes that were written for simpler. docs/simpler.md is the manual.

`pool` gives each file a process, in which `child` finds its cases and runs them. No other
program sees simpler's names, which are in interop/simpler/python.
"""

"""Runs scenes that were written for simpler. docs/simpler.md is the manual.

`pool` gives each file a process, in which `child` finds its cases and runs them. Only there can
simpler's names, from interop/simpler/python, be imported.
"""

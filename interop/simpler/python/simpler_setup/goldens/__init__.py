"""Inputs and references that several scenes share."""

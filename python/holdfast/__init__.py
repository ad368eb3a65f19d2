"""Holdfast trains a model on many processes. Any may die, and the model comes out the same."""

from holdfast._fit import fit
from holdfast.errors import Error, InputError, Stopped
from holdfast.result import Result

__all__ = ["Error", "InputError", "Result", "Stopped", "fit"]

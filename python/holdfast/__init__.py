"""Holdfast trains a model on many processes. Any may die, and the model comes out the same."""

from holdfast._fit import fit
from holdfast._train import train
from holdfast.errors import Error, InputError, Stopped
from holdfast.model import Model, load
from holdfast.records import Records
from holdfast.result import Result

__all__ = ["Error", "InputError", "Model", "Records", "Result", "Stopped", "fit", "load", "train"]

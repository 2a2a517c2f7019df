"""Dataframes, dicts and JSON files, converted to what a program's data block declares."""

from stanmagic.data.binder import bind
from stanmagic.data.bound import Binding, BoundData
from stanmagic.data.encoder import Encoder
from stanmagic.data.nested_data import hierarchical_data

__all__ = ["Binding", "BoundData", "Encoder", "bind", "hierarchical_data"]

"""The record of an op, and what the families share. Most need no more than these names."""

# ruff: noqa: F401
from ..._C import Guard, Layer, checks, methods
from ..._xla.targets import ACCELERATORS, CPUS, DEVICES, EXPORT, ONE_CPU, TPU
from .declared import on
from .op import Dims, Dtype, Op, Result, Scalar, aten
from .records import overloads, record

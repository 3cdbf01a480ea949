"""Bit-exact TFLite kernels, and models to run them in."""

from refutil.tflite import kernels, registry
from refutil.tflite.builder import Builder, one_op_model
from refutil.tflite.capture.header import CaptureHeader, capture_header
from refutil.tflite.checker.checking import assert_correct, check
from refutil.tflite.checker.result import CheckResult
from refutil.tflite.checker.verdicts import OpResult
from refutil.tflite.description import ModelInfo, info
from refutil.tflite.graph import Graph, Op, Tensor, UnsupportedError
from refutil.tflite.profiles import PROFILES
from refutil.tflite.random_draws import random_inputs
from refutil.tflite.reader import load
from refutil.tflite.session import Session, run, run_all
from refutil.tflite.sparsity import Sparse, Sparsity
from refutil.tflite.vectors.checking import check_vectors
from refutil.tflite.vectors.folder import read_vectors, write_vectors
from refutil.tflite.vectors.layers.making import LayerVectors, make_layer_vectors
from refutil.tflite.vectors.result import VectorsResult
from refutil.tflite.vectors.vector import Vector, make_vectors
from refutil.tflite.writer import to_bytes

registry.by_name()  # an op that leaves a part out fails here

__all__ = [
    "PROFILES",
    "Builder",
    "CaptureHeader",
    "CheckResult",
    "Graph",
    "LayerVectors",
    "ModelInfo",
    "Op",
    "OpResult",
    "Session",
    "Sparse",
    "Sparsity",
    "Tensor",
    "UnsupportedError",
    "Vector",
    "VectorsResult",
    "assert_correct",
    "capture_header",
    "check",
    "check_vectors",
    "info",
    "kernels",
    "load",
    "make_layer_vectors",
    "make_vectors",
    "one_op_model",
    "random_inputs",
    "read_vectors",
    "run",
    "run_all",
    "to_bytes",
    "write_vectors",
]

"""Triton reads TRITON_INTERPRET when it is first imported, which another test's PyTorch may do."""

import os
import shutil

if not any(map(shutil.which, ["nvidia-smi", "rocm-smi"])):
    os.environ.setdefault("TRITON_INTERPRET", "1")

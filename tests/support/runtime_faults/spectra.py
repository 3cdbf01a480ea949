"""The Fourier transform, and ops on complex numbers."""

from tests.support.runtime_faults._tables import refusals

REFUSED = refusals(["tflm"], {"all": "COMPLEX_ABS IMAG REAL RFFT2D"})

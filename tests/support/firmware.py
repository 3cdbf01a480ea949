"""A model's capture header, compiled and called from Python."""

import ctypes
import subprocess

import numpy as np

from refutil import tflite
from refutil.tflite.random_draws import input_domains

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wshadow", "-Werror"]

_SOURCE = """
char printed[1 << 23];
unsigned long length;
#define REFUTIL_PUTCHAR(c) (printed[length++] = (c))
#include "dump.h"
static refutil_log capture, zero;
void reset(void) { capture = zero, length = 0; }
void begin(void) { refutil_begin(&capture); }
int fill(int position, void *data, int bytes) {
    return refutil_fill_input(&capture, position, data, bytes);
}
void dump(int index, const void *data, int bytes, int is_summed) {
    (is_summed ? refutil_dump_checksum : refutil_dump)(&capture, index, data, bytes);
}
"""


class Firmware:
    def __init__(self, graph, folder):
        self.graph, self.header = graph, tflite.capture_header(graph)
        (folder / "dump.h").write_text(self.header.text)
        (folder / "firmware.c").write_text(_SOURCE)
        build = ["gcc", "-O1", "-shared", "-fPIC", "firmware.c", "-o", "firmware.so"]
        subprocess.run(build, cwd=folder, check=True)
        self.c = ctypes.CDLL(str(folder / "firmware.so"))

    def begin(self):
        """Starts a run, and gives its test inputs."""
        self.c.begin()
        inputs = [np.empty(x.shape, x.dtype) for x, _ in input_domains(self.graph)]
        for position, values in enumerate(inputs):
            assert self.c.fill(position, ctypes.c_void_p(values.ctypes.data), values.nbytes)
        return inputs

    def print(self, dumps, summed=()):
        """Gives all that was printed since it was last called."""
        for index, values in dumps.items():
            self.c.dump(index, values.tobytes(), values.nbytes, index in summed)
        length, text = (
            ctypes.c_ulong.in_dll(self.c, "length"),
            ctypes.c_char.in_dll(self.c, "printed"),
        )
        count, length.value = length.value, 0
        return ctypes.string_at(ctypes.addressof(text), count)

    def log(self, device, runs=1, summed=()):
        """After a reset. `device` maps the inputs of every run so far to the last one's dumps."""
        self.c.reset()
        steps, printed = [], b""
        for _ in range(runs):
            steps.append(self.begin())
            dumps = device(steps)
            printed += self.print({i: dumps[i] for i in self.header.sizes if i in dumps}, summed)
        return printed

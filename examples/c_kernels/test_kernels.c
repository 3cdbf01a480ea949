/* Runs every generated case. The Makefile lists them in SUB.inc and CONV_2D.inc. */
#include <math.h> /* the generated headers need these four, and are included inside main */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "kernels.h"

static int cases, failures;

static void expect(const char *name, const int8_t *expected, const int8_t *actual, int size) {
    cases++;
    for (int i = 0; i < size; i++) {
        if (actual[i] != expected[i]) {
            printf("FAIL %s: element %d should be %d, not %d\n", name, i, expected[i], actual[i]);
            failures++;
            return;
        }
    }
}

/* A shape of up to four axes, with 1s in front. */
static dims to_dims(const size_t *shape, int rank) {
    int32_t sizes[4] = {1, 1, 1, 1};
    for (int axis = 0; axis < rank; axis++) {
        sizes[4 - rank + axis] = (int32_t)shape[axis];
    }
    const dims result = {sizes[0], sizes[1], sizes[2], sizes[3]};
    return result;
}

#define DIMS(array) to_dims(array##_shape, array##_rank)
#define SCALING(tensor) {tensor##_offset, tensor##_multiplier, tensor##_shift}

#define CHECK_SUB(v)                                                                              \
    do {                                                                                          \
        const sub_params params = {SCALING(v##_input0), SCALING(v##_input1), SCALING(v##_output), \
                                   v##_left_shift,      v##_activation_min,  v##_activation_max}; \
        int8_t actual[v##_output0_size] = {0};                                                    \
        sub_s8(&params, DIMS(v##_input0), v##_input0, DIMS(v##_input1), v##_input1,               \
               DIMS(v##_output0), actual);                                                        \
        expect(#v, v##_output0, actual, v##_output0_size);                                        \
    } while (0)

#define CHECK_CONV_2D(v)                                                                    \
    do {                                                                                    \
        const conv_params params = {v##_input_offset,      v##_output_offset,               \
                                    v##_stride_h,          v##_stride_w,                    \
                                    v##_dilation_h_factor, v##_dilation_w_factor,           \
                                    v##_padding_top,       v##_padding_left,                \
                                    v##_activation_min,    v##_activation_max,              \
                                    v##_output_multiplier, v##_output_shift};               \
        int8_t actual[v##_output0_size] = {0};                                              \
        conv_s8(&params, DIMS(v##_input0), v##_input0, DIMS(v##_filter), v##_filter,        \
                v##_bias, DIMS(v##_output0), actual);                                       \
        expect(#v, v##_output0, actual, v##_output0_size);                                  \
    } while (0)

int main(void) {
#include "CONV_2D.inc"
#include "SUB.inc"
    printf("%d of %d cases pass\n", cases - failures, cases);
    return failures > 0 || cases == 0;
}

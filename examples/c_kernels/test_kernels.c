/* Runs every case in the folder that the Makefile generates. */
#include <stdio.h>

#include "kernels.h"
#include "refutil_index.h"

/* A shape of up to four axes, with 1s in front. */
static dims to_dims(const int32_t *shape, int32_t rank) {
    int32_t sizes[4] = {1, 1, 1, 1};
    for (int32_t axis = 0; axis < rank; axis++) {
        sizes[4 - rank + axis] = shape[axis];
    }
    const dims result = {sizes[0], sizes[1], sizes[2], sizes[3]};
    return result;
}

static void print_failure(const char *name, int element, const int8_t *expected,
                          const int8_t *actual) {
    printf("FAIL %s: element %d should be %d, not %d\n", name, element, expected[element],
           actual[element]);
}

static bool summarize(const char *op, const refutil_tally *tally, int count) {
    printf("%s: %d of %d cases pass, %d skipped\n", op, tally->run - tally->failed, tally->run,
           count - tally->run);
    return refutil_passed(tally);
}

static bool test_sub(void) {
    static int8_t actual[sub_int8_max_output0_size];
    static refutil_tally tally;
    for (int i = 0; i < sub_int8_count; i++) {
        const sub_int8_case *c = &sub_int8_cases[i];
        if (c->asks & REFUTIL_HIGH_RANK) { /* sub_s8 takes at most four axes */
            continue;
        }
        const sub_params params = {{c->input0_offset, c->input0_multiplier, c->input0_shift},
                                   {c->input1_offset, c->input1_multiplier, c->input1_shift},
                                   {c->output_offset, c->output_multiplier, c->output_shift},
                                   c->left_shift, c->activation_min, c->activation_max};
        sub_int8_poison(c, actual); /* so that a value which the kernel never writes is wrong */
        sub_s8(&params, to_dims(c->input0_shape, c->input0_rank), c->input0,
               to_dims(c->input1_shape, c->input1_rank), c->input1,
               to_dims(c->output0_shape, c->output0_rank), actual);
        if (!sub_int8_check(&tally, c, actual)) {
            print_failure(c->name, tally.element, c->output0, actual);
        }
    }
    return summarize("SUB", &tally, sub_int8_count);
}

static bool test_conv(void) {
    static int8_t actual[conv_2d_int8_max_output0_size];
    static refutil_tally tally;
    for (int i = 0; i < conv_2d_int8_count; i++) {
        const conv_2d_int8_case *c = &conv_2d_int8_cases[i];
        const conv_params params = {c->input_offset,      c->output_offset,
                                    c->stride_h,          c->stride_w,
                                    c->dilation_h_factor, c->dilation_w_factor,
                                    c->padding_top,       c->padding_left,
                                    c->activation_min,    c->activation_max,
                                    c->output_multiplier, c->output_shift};
        conv_2d_int8_poison(c, actual);
        conv_s8(&params, to_dims(c->input0_shape, 4), c->input0, to_dims(c->filter_shape, 4),
                c->filter, c->bias, to_dims(c->output0_shape, 4), actual);
        if (!conv_2d_int8_check(&tally, c, actual)) {
            print_failure(c->name, tally.element, c->output0, actual);
        }
    }
    return summarize("CONV_2D", &tally, conv_2d_int8_count);
}

int main(void) {
    const bool conv_passed = test_conv(), sub_passed = test_sub();
    return !(conv_passed && sub_passed);
}

/* int8 SUB and convolution, with the parameters that CMSIS-NN's kernels take. */
#ifndef KERNELS_H
#define KERNELS_H

#include <stdint.h>

typedef struct {
    int32_t n, h, w, c;
} dims;

/* (value + offset) * multiplier * 2^(shift - 31); an output adds its offset last. */
typedef struct {
    int32_t offset, multiplier, shift;
} scaling;

typedef struct {
    scaling input0, input1, output;
    int32_t left_shift, activation_min, activation_max;
} sub_params;

typedef struct {
    int32_t input_offset, output_offset;
    int32_t stride_h, stride_w, dilation_h, dilation_w, padding_top, padding_left;
    int32_t activation_min, activation_max;
    const int32_t *multipliers, *shifts; /* one for each output channel */
} conv_params;

/* An input's axis of size 1 is broadcast. */
void sub_s8(const sub_params *params, dims dims0, const int8_t *input0, dims dims1,
            const int8_t *input1, dims output_dims, int8_t *output);

/* NHWC images and an OHWI filter. A filter with fewer channels than the input makes groups.
 * The bias may be null. */
void conv_s8(const conv_params *params, dims input_dims, const int8_t *input, dims filter_dims,
             const int8_t *filter, const int32_t *bias, dims output_dims, int8_t *output);

#endif

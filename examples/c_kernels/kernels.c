#include "kernels.h"

/* value * multiplier * 2^(shift - 31), rounded twice: with ties up, then with ties away from zero.
 * Like every compiler for a small device, gcc shifts negative numbers arithmetically. */
static int32_t requantize(int32_t value, int32_t multiplier, int32_t shift) {
    const int32_t left = shift > 0 ? shift : 0, right = shift > 0 ? 0 : -shift;
    const int64_t product = value * (INT64_C(1) << left) * multiplier;
    const int64_t high = (product + (INT64_C(1) << 30)) >> 31;
    const int64_t half = right > 0 ? (INT64_C(1) << (right - 1)) - (high < 0) : 0;
    return (int32_t)((high + half) >> right);
}

static int8_t clamp(int32_t value, int32_t least, int32_t greatest) {
    return (int8_t)(value < least ? least : value > greatest ? greatest : value);
}

static int32_t count(dims shape) { return shape.n * shape.h * shape.w * shape.c; }

static dims position(dims shape, int32_t index) {
    const dims at = {index / shape.c / shape.w / shape.h, index / shape.c / shape.w % shape.h,
                     index / shape.c % shape.w, index % shape.c};
    return at;
}

static int32_t element(const int8_t *values, dims shape, dims at) {
    const int32_t row = at.n % shape.n * shape.h + at.h % shape.h;
    return values[(row * shape.w + at.w % shape.w) * shape.c + at.c % shape.c];
}

static int32_t common_scale(int32_t value, scaling by, int32_t left_shift) {
    return requantize((value + by.offset) * (1 << left_shift), by.multiplier, by.shift);
}

void sub_s8(const sub_params *params, dims dims0, const int8_t *input0, dims dims1,
            const int8_t *input1, dims output_dims, int8_t *output) {
    for (int32_t i = 0; i < count(output_dims); i++) {
        const dims at = position(output_dims, i);
        const int32_t difference =
            common_scale(element(input0, dims0, at), params->input0, params->left_shift) -
            common_scale(element(input1, dims1, at), params->input1, params->left_shift);
        const scaling by = params->output;
        const int32_t result = requantize(difference, by.multiplier, by.shift) + by.offset;
        output[i] = clamp(result, params->activation_min, params->activation_max);
    }
}

static int32_t sum_of_products(const conv_params *params, dims input_dims, const int8_t *input,
                               dims filter_dims, const int8_t *filter, dims at) {
    const int32_t groups = input_dims.c / filter_dims.c;
    const int32_t first_channel = at.c / (filter_dims.n / groups) * filter_dims.c;
    const int32_t depth = count(filter_dims) / filter_dims.n;
    int32_t sum = 0;
    for (int32_t i = at.c * depth; i < (at.c + 1) * depth; i++) {
        const dims tap = position(filter_dims, i);
        const dims from = {
            at.n, at.h * params->stride_h + tap.h * params->dilation_h - params->padding_top,
            at.w * params->stride_w + tap.w * params->dilation_w - params->padding_left,
            first_channel + tap.c};
        /* Padding stands for a real 0, so it adds nothing. */
        if (from.h >= 0 && from.h < input_dims.h && from.w >= 0 && from.w < input_dims.w) {
            sum += (element(input, input_dims, from) + params->input_offset) * filter[i];
        }
    }
    return sum;
}

void conv_s8(const conv_params *params, dims input_dims, const int8_t *input, dims filter_dims,
             const int8_t *filter, const int32_t *bias, dims output_dims, int8_t *output) {
    for (int32_t i = 0; i < count(output_dims); i++) {
        const dims at = position(output_dims, i);
        const int32_t sum = sum_of_products(params, input_dims, input, filter_dims, filter, at);
        const int32_t result = requantize(sum + (bias ? bias[at.c] : 0), params->multipliers[at.c],
                                          params->shifts[at.c]);
        output[i] =
            clamp(result + params->output_offset, params->activation_min, params->activation_max);
    }
}

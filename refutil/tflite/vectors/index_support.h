#include <string.h>

/* The results of one loop over a table. It starts as zeros, so declare it static. */
typedef struct {
    int run, failed;
    int output, element; /* the first wrong value of the case that failed last */
} refutil_tally;

/* A loop that checked no case has not passed. */
static inline REFUTIL_UNUSED bool refutil_passed(const refutil_tally *tally) {
    return tally->run > 0 && tally->failed == 0;
}

static inline REFUTIL_UNUSED bool refutil_fail(refutil_tally *tally, int output, int32_t element) {
    tally->failed++;
    tally->output = output;
    tally->element = (int)element;
    return false;
}

static inline REFUTIL_UNUSED bool refutil_same(const void *expected, const void *actual,
                                               int32_t element, int32_t width) {
    return memcmp((const char *)expected + element * width, (const char *)actual + element * width,
                  (size_t)width) == 0;
}

/* 0 if finite, 1 for NaN, 2 or 3 for an infinity. It reads bits, as -ffast-math drops isnan. */
static inline REFUTIL_UNUSED int refutil_kind(double value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return (bits >> 52 & 0x7ff) != 0x7ff ? 0 : bits << 12 != 0 ? 1 : 2 + (int)(bits >> 63);
}

static inline REFUTIL_UNUSED bool refutil_near(double expected, double actual, double tolerance) {
    const int kind = refutil_kind(expected);
    return kind == refutil_kind(actual) &&
           (kind != 0 || (expected - actual <= tolerance && actual - expected <= tolerance));
}

static inline REFUTIL_UNUSED float refutil_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline REFUTIL_UNUSED float refutil_from_bfloat16(uint32_t bits) {
    return refutil_from_bits(bits << 16);
}

static inline REFUTIL_UNUSED float refutil_from_float16(uint32_t bits) {
    const uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
    if (exponent == 0) {
        return (float)fraction / (bits >> 15 ? -16777216.0f : 16777216.0f);
    }
    return refutil_from_bits(bits >> 15 << 31 | (exponent == 31 ? 255 : exponent + 112) << 23 |
                             fraction << 13);
}

# `make` generates the vectors, builds the kernels and tests them. See docs/vectors.md.
REFUTIL ?= refutil
PROFILE ?= tflm
SEED ?= 0
CFLAGS ?= -O1
WARNINGS = -std=c99 -Wall -Wextra -pedantic -Werror
BUILD = build/$(PROFILE)-$(SEED)

.PHONY: test clean
.DELETE_ON_ERROR:
.SECONDARY:

test: $(BUILD)/test_kernels
	$<

$(BUILD)/test_kernels: $(BUILD)/test_kernels.o $(BUILD)/kernels.o
	$(CC) $(CFLAGS) $^ -o $@

$(BUILD)/test_kernels.o: $(BUILD)/SUB.txt $(BUILD)/CONV_2D.txt

$(BUILD)/%.o: %.c kernels.h | $(BUILD)
	$(CC) $(WARNINGS) $(CFLAGS) -I$(BUILD) -c $< -o $@

# Each command adds its cases to refutil_index.h. The list of their names marks it as done.
$(BUILD)/%.txt: | $(BUILD)
	$(REFUTIL) vectors $* --dtype int8 --profile $(PROFILE) --seed $(SEED) --out $(BUILD) > $@

$(BUILD):
	mkdir -p $@

clean:
	rm -rf build

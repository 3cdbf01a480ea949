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

$(BUILD)/test_kernels.o: $(BUILD)/SUB.inc $(BUILD)/CONV_2D.inc

$(BUILD)/%.o: %.c kernels.h | $(BUILD)
	$(CC) $(WARNINGS) $(CFLAGS) -I$(BUILD) -c $< -o $@

# `refutil vectors` prints the name of each case. Each becomes an #include and a call of CHECK.
$(BUILD)/%.inc: $(BUILD)/%.txt
	awk '{ print "#include \"" $$0 ".h\""; print "CHECK_$*(" $$0 ");" }' $< > $@

$(BUILD)/%.txt: | $(BUILD)
	$(REFUTIL) vectors $* --dtype int8 --profile $(PROFILE) --seed $(SEED) --out $(BUILD) > $@

$(BUILD):
	mkdir -p $@

clean:
	rm -rf build

/* The board's first 4 MiB are RAM, into which QEMU loads the whole image. */
ENTRY(reset)
SECTIONS {
    .text 0 : { KEEP(*(.vectors)) *(.text*) *(.rodata*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    .data ALIGN(4096) : { *(.data*) }
    .bss : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); end = .; }
    stack_top = 4M;
}

/* Starts main on Arm's MPS2 AN386 board, a Cortex-M4, and sends stdout to its first UART. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define UART ((volatile uint32_t *)0x40004000) /* data, state, control, interrupts, baud divider */
#define AIRCR (*(volatile uint32_t *)0xE000ED0C)

extern char bss_start[], end[], stack_top[];
int main(void);

int _write(int file, const char *text, int length) {
    (void)file;
    for (int i = 0; i < length; i++) {
        while (UART[1] & 1) continue;
        UART[0] = (uint8_t)text[i];
    }
    return length;
}

void reset(void) {
    memset(bss_start, 0, (size_t)(end - bss_start));
    UART[4] = 16;
    UART[2] = 1;
    main();
    fflush(stdout);
    AIRCR = 0x05FA0004; /* asks for a reset, at which QEMU with -no-reboot exits */
    for (;;) continue;
}

static const struct {
    char *stack;
    void (*reset)(void);
} vectors __attribute__((used, section(".vectors"))) = {stack_top, reset};

/* Start-up code and UART driver for Arm's MPS2 AN386 board, a Cortex-M4F, which QEMU emulates. */
#include <stdint.h>

#include "pidnn_firmware.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_CLEAR_INTERRUPT REGISTER(0x4000400C)
#define UART_DIVIDER REGISTER(0x40004010)
#define NVIC_ENABLE REGISTER(0xE000E100)
#define NVIC_CLEAR_PENDING REGISTER(0xE000E280)
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)

enum { TRANSMIT = 1, RECEIVE = 2, RECEIVE_INTERRUPT = 8, UART_RECEIVE_LINE = 1 };

extern uint32_t stack_top[], data_image[], data_start[], data_end[], bss_end[];

unsigned char pidnn_uart_read(void)
{
    /* A pending interrupt ends the sleep, though interrupts are masked. */
    while (!(UART_STATE & RECEIVE)) {
        __asm__ volatile("wfi");
        UART_CLEAR_INTERRUPT = RECEIVE;
        NVIC_CLEAR_PENDING = UART_RECEIVE_LINE;
    }
    return (unsigned char)UART_DATA;
}

void pidnn_uart_write(unsigned char byte)
{
    while (UART_STATE & TRANSMIT) {}
    UART_DATA = byte;
}

static void halt(void)
{
    for (;;)
        __asm__ volatile("wfi");
}

static void reset(void)
{
    const uint32_t *image = data_image;
    for (volatile uint32_t *word = data_start; word < bss_end; word++)
        *word = word < data_end ? *image++ : 0;
    COPROCESSOR_ACCESS |= 0xFu << 20; /* the FPU */
    __asm__ volatile("dsb\n isb\n cpsid i" ::: "memory");
    UART_DIVIDER = 25000000 / 115200;
    UART_CONTROL = TRANSMIT | RECEIVE | RECEIVE_INTERRUPT;
    NVIC_ENABLE = UART_RECEIVE_LINE;
    (void)UART_DATA; /* QEMU passes on a byte that came early only after a read. */
    pidnn_serve();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, halt, halt};

/* Runs every controller of controllers.h through its recorded samples, and counts those that match bit for bit. */
#include "controllers.h"

#define REPLAY(name)                                                                              \
    __asm__(".pushsection .rows, \"a\"\n.balign 8\n"                                             \
            #name "_rows: .incbin \"" #name ".bin\"\n.popsection");                               \
    extern const struct name##_row {                                                              \
        name##_inputs in;                                                                         \
        name##_real outputs[sizeof((name##_inputs *)0)->modes];                                   \
        unsigned char trip, resume, status;                                                       \
    } name##_rows[SAMPLES] __attribute__((visibility("hidden")));                                 \
    static long name##_replay(void)                                                               \
    {                                                                                             \
        name##_state state;                                                                       \
        name##_inputs in;                                                                         \
        name##_real outputs[sizeof in.modes];                                                     \
        long matches = 0;                                                                         \
        name##_init(&state, &in, name##_rows[0].in.values);                                       \
        for (const struct name##_row *row = name##_rows; row < name##_rows + SAMPLES; row++) {    \
            if (row->trip)                                                                        \
                name##_trip(&state);                                                              \
            if (row->resume)                                                                      \
                name##_resume(&state, &in);                                                       \
            matches += name##_step(&state, &row->in, outputs) == row->status &&                   \
                       same(outputs, row->outputs, sizeof outputs);                               \
        }                                                                                         \
        return matches;                                                                           \
    }
#define ADD(name) +name##_replay()

static int same(const void *ours, const void *theirs, unsigned size)
{
    while (size--)
        if (((const char *)ours)[size] != ((const char *)theirs)[size])
            return 0;
    return 1;
}

CONTROLLERS(REPLAY)

#if __STDC_HOSTED__
#include <stdio.h>

int main(void)
{
    printf("%ld", CONTROLLERS(ADD));
    return 0;
}
#else
#include "pidnn_firmware.h"

void pidnn_serve(void)
{
    const long matches = CONTROLLERS(ADD);
    for (long place = 1000000; place; place /= 10)
        pidnn_uart_write('0' + matches / place % 10);
    *(volatile unsigned *)0xE000ED0C = 0x05FA0004; /* A reset, at which QEMU exits. */
    for (;;) {}
}
#endif

/* Scores one batch and prints its figures, for CPUs that the tests can only emulate. */
#include "loop.c"
#include "case.h"

int printf(const char *, ...);

int main(void)
{
    static double figures[CANDIDATES * (1 + FIGURES)], workspace[1 << 16];
    const engine_run run = {.samples = SAMPLES, .substeps = SUBSTEPS, .starts = starts, .values = values,
                            .slopes = slopes, .state = state, .inputs = inputs, .low = low, .high = high};
    const engine_batch batch = {.runs = &run, .run_count = 1, .candidates = CANDIDATES, .rows = rows,
                                .width = sizeof rows / sizeof *rows / CANDIDATES, .figures = figures};
    run_batch(&batch, 0, 1, workspace);
    for (int k = 0; k < CANDIDATES * (1 + FIGURES); k++)
        printf("%.17g\n", figures[k]);
    return 0;
}

/* Prints the nanoseconds of one step of an exported controller, in a closed loop that keeps moving. */
#include <stdio.h>
#include <time.h>

#include "controller.h"

enum { STEPS = 2000000 };

int main(void)
{
    controller_state state;
    controller_inputs in;
    controller_real outputs[CONTROLLER_ACTUATORS] = {0};
    unsigned seen = 0;
    controller_init(&state, &in, outputs);
    const clock_t start = clock();
    for (long k = 0; k < STEPS; k++) {
        for (int s = 0; s < CONTROLLER_SENSORS; s++)
            in.measurements[s] = in.setpoints[s] + 0.1f * outputs[s % CONTROLLER_ACTUATORS] + 0.01f * (float)(k & 15);
        seen |= controller_step(&state, &in, outputs);
    }
    printf("%g\n", 1e9 * (double)(clock() - start) / CLOCKS_PER_SEC / STEPS);
    return (seen & CONTROLLER_BAD_SAMPLE) != 0; /* A step that holds would be too quick. */
}

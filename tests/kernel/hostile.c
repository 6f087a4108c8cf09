/* Random sizes, modes, commands and inputs, with every array at its exact size, for the sanitizers to watch. */
#include <math.h>
#include <stdlib.h>

#include "pidnn.h"
#include "table.h"

static pidnn_real any(void)
{
    static const double odd[] = {NAN, INFINITY, -INFINITY, 1e38, -1e38, 1e-44, 0};
    return (pidnn_real)(rand() % 200 ? rand() / (RAND_MAX / 4.0) - 2 : odd[rand() % 7]);
}

static pidnn_real *reals(int count)
{
    pidnn_real *array = malloc(sizeof *array * (size_t)count);
    for (int k = 0; k < count; k++)
        array[k] = any();
    return array;
}

int main(void)
{
    for (int round = 0; round < 300; round++) {
        const int ns = 1 + rand() % 5, na = 1 + rand() % 5, nd = rand() % 3;
        pidnn_real *table = reals(12 * ns + 5 * nd + na * (7 + 3 * ns + nd + na));
        pidnn_real *state = reals(PIDNN_STATE_SIZE(ns, na, nd)), *u = reals(na);
        unsigned char *pairing = malloc(na), *has_safe = malloc(na), *modes = calloc(na, 1);
        pidnn_params c = pidnn_read_table(table, ns, na, nd);
        for (int s = 0; s < ns + nd; s++)
            ((pidnn_reading *)c.sensor)[s] = (pidnn_reading){0, 1, -3, 3, 0.5};
        for (int h = 0; h < na; h++) {
            ((pidnn_actuator *)c.actuator)[h] = (pidnn_actuator){0, 2, 0.5, -1, 1, 0.25, -1};
            pairing[h] = rand() % ns, has_safe[h] = rand() % 2;
        }
        c.pairing = pairing, c.has_safe = has_safe, c.trip_samples = 3;
        pidnn_reset(&c, state);
        for (int k = 0; k < 300; k++) {
            pidnn_real *r = reals(ns), *y = reals(ns), *d = reals(nd), *values = reals(na);
            const pidnn_inputs in = {r, y, d, modes, values};
            switch (rand() % 40) {
            case 0: modes[rand() % na] = rand() % 4; break;
            case 1: pidnn_start(&c, state, values); break;
            case 2: pidnn_trip(&c, state); break;
            case 3: case 4: case 5: pidnn_resume(&c, state); break;
            }
            pidnn_step(&c, state, &in, u);
            for (int h = 0; h < na; h++)
                if (!(u[h] >= -1 && u[h] <= 1))
                    return 1;
            free(r), free(y), free(d), free(values);
        }
        free(table), free(state), free(u), free(pairing), free(has_safe), free(modes);
    }
    return 0;
}

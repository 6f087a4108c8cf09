/* The binding's functions, compiled once for each precision. */
#include "binding.h"
#include "pidnn.h"
#include "table.h"

static pidnn_params params_of(const pidnn_binding *b)
{
    pidnn_params c = pidnn_read_table(b->table, b->sensors, b->actuators, b->disturbances);
    c.pairing = b->pairing;
    c.has_safe = b->has_safe;
    c.trip_samples = b->trip_samples;
    return c;
}

static const pidnn_real *narrow(pidnn_real *to, const double *from, int count)
{
    if (sizeof *to == sizeof *from)
        return (const pidnn_real *)(const void *)from;
    for (int k = 0; k < count; k++)
        to[k] = (pidnn_real)from[k];
    return to;
}

static void publish(pidnn_binding *b, const pidnn_params *c)
{
    for (int h = 0; h < c->actuators; h++)
        b->outputs[h] = pidnn_open(c, b->state).u[h];
}

void BINDING_STEP(pidnn_binding *b)
{
    const pidnn_params c = params_of(b);
    pidnn_real scratch[5][PIDNN_MAX_SIGNALS];
    const pidnn_inputs in = {
        narrow(scratch[0], b->setpoints, c.sensors),
        narrow(scratch[1], b->measurements, c.sensors),
        narrow(scratch[2], b->measured, c.disturbances),
        b->modes,
        narrow(scratch[3], b->values, c.actuators),
    };
    b->status = pidnn_step(&c, b->state, &in, scratch[4]);
    publish(b, &c);
}

void BINDING_COMMAND(pidnn_binding *b, int command)
{
    const pidnn_params c = params_of(b);
    pidnn_real present[PIDNN_MAX_SIGNALS];
    if (command == PIDNN_DO_RESET)
        pidnn_reset(&c, b->state);
    else if (command == PIDNN_DO_START)
        pidnn_start(&c, b->state, narrow(present, b->outputs, c.actuators));
    else if (command == PIDNN_DO_TRIP)
        pidnn_trip(&c, b->state);
    else
        pidnn_resume(&c, b->state);
    b->status = *pidnn_open(&c, b->state).phase == PIDNN_STOP ? PIDNN_TRIPPED : 0;
    publish(b, &c);
}

/* Runs the exported controller against a ball that is simulated here. On a board, `control` is the timer's
 * interrupt handler, and the two functions above it are the ADC and the PWM. */
#include <math.h>
#include <stdio.h>

#include "maglev.h"

static double gap = 0.009, speed = 0, current = 1.285, voltage = 14.14;
static int sensor_broken;

static float read_gap(void) { return sensor_broken ? NAN : (float)gap; }
static void write_voltage(float value) { voltage = value; }

static maglev_state state;
static maglev_inputs in;
static maglev_real outputs[MAGLEV_ACTUATORS];

static unsigned control(void)
{
    in.measurements[MAGLEV_SENSOR_GAP] = read_gap();
    const unsigned status = maglev_step(&state, &in, outputs);
    write_voltage(outputs[MAGLEV_ACTUATOR_VOLTAGE]);
    return status;
}

static unsigned run(int samples)
{
    const double dt = MAGLEV_SAMPLE_SECONDS / 100;
    unsigned status = 0;
    while (samples--) {
        status = control();
        for (int k = 0; k < 100; k++) {
            speed += dt * (9.81 - 3.27e-5 / 0.068 * (current / gap) * (current / gap));
            gap += dt * speed;
            current += dt * (voltage - 11 * current) / 0.04;
        }
    }
    return status;
}

int main(void)
{
    outputs[MAGLEV_ACTUATOR_VOLTAGE] = (float)voltage;
    maglev_init(&state, &in, outputs);

    in.setpoints[MAGLEV_SENSOR_GAP] = 0.010f;
    run(600);
    printf("0.6 s after a step to 10 mm: %.3f mm, at %.2f V\n", 1000 * gap, voltage);
    const int settled = fabs(gap - 0.010) < 1e-5;

    sensor_broken = 1;
    const int tripped = (run(10) & MAGLEV_TRIPPED) != 0;
    printf("10 ms after the sensor broke: %s, at %.2f V\n", tripped ? "tripped" : "running", voltage);
    return !(settled && tripped && voltage == 0);
}

/* The closed loop. With SCALAR it calls the deployed kernel; otherwise it runs the kernel's source in lanes.
 * model.h is printed from the plant and the tally: sizes, delay lines and straight-line functions. */
#include "lane.h"
#include "interface.h"
#include "model.h"

#define INPUTS (ACTUATORS + DISTURBANCES)
#define CHANNELS (SENSORS + INPUTS)
#define READINGS (SENSORS + OUTPUTS)
#define TRACE_WIDTH (2 * SENSORS + INPUTS + 1 + OUTPUTS)

/* One step of a small loop is a single chain of dependent operations. Several side by side fill the CPU. */
#if defined(SCALAR) || WORK > 600
#define CHAINS 1
#else
#define CHAINS 2
#endif

/* Every array has a spare element, since C has no empty ones. */
typedef struct {
    lane x[STATES + 1], y[READINGS], u[ACTUATORS], tally[TALLIES + 1];
    lane controller[PIDNN_STATE_SIZE(SENSORS, ACTUATORS, MEASURED)];
    mask alive, survived;
} chain;

/* What all lanes have in common at one sample. */
typedef struct {
    lane channel[CHANNELS], sensor_noise[SENSORS + MEASURED], model_noise[NOISES + 1];
} sample;

/* A normal draw that depends only on its seed and position, so that threads cannot change it. */
static double normal(unsigned long long seed, unsigned long long position)
{
    unsigned long long z = (seed * 0xd1342543de82ef95ULL + position + 1) * 0x9e3779b97f4a7c15ULL;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
    z ^= z >> 31;
    return __builtin_sqrt(-2 * __builtin_log(((double)(z >> 32) + 0.5) * 0x1p-32))
           * __builtin_cos((double)(z & 0xffffffffu) * (6.283185307179586 * 0x1p-32));
}

INLINE void draw_noise(sample *now, const engine_run *run, count k)
{
    const count first = k * (SENSORS + MEASURED + NOISES);
    for (int i = 0; i < SENSORS + MEASURED; i++)
        if (run->noise[i] != 0)
            now->sensor_noise[i] = v_all(run->noise[i] * normal(run->seed, first + i));
    for (int i = 0; i < NOISES; i++)
        now->model_noise[i] = v_all(normal(run->seed, first + SENSORS + MEASURED + i));
}

INLINE lane sensor_value(const chain *c, const sample *now, int s)
{
    return SENSOR_NOISE ? c->y[s] + now->sensor_noise[s] : c->y[s];
}

INLINE lane measured_value(const sample *now, int k)
{
    return now->channel[SENSORS + ACTUATORS + MEASURED_INDEX[k]] + now->sensor_noise[SENSORS + k];
}

#ifdef SCALAR

INLINE void start_controller(chain *c, const lane *table, const engine_run *run) { /* Python has done it. */ }

INLINE void control(chain *c, const lane *table, const sample *now, const lane *r, const engine_outside *outside,
                    count k)
{
    for (int s = 0; s < SENSORS; s++) {
        outside->setpoints[s] = r[s];
        outside->measurements[s] = sensor_value(c, now, s);
    }
    for (int i = 0; i < MEASURED; i++)
        outside->measured[i] = measured_value(now, i);
    outside->step(outside->binding);
    for (int h = 0; h < ACTUATORS; h++)
        c->u[h] = outside->outputs[h];
    if (outside->stride == 1 || k % outside->stride == 0) {
        double *cell = outside->trace + (outside->stride == 1 ? k : k / outside->stride) * TRACE_WIDTH;
        for (int s = 0; s < SENSORS; s++) *cell++ = r[s];
        for (int s = 0; s < SENSORS; s++) *cell++ = outside->measurements[s];
        for (int h = 0; h < ACTUATORS; h++) *cell++ = c->u[h];
        for (int i = 0; i < DISTURBANCES; i++) *cell++ = now->channel[SENSORS + ACTUATORS + i];
        *cell++ = *outside->status;
        for (int i = 0; i < OUTPUTS; i++) *cell++ = c->y[SENSORS + i];
    }
}

#else

INLINE void start_controller(chain *c, const lane *table, const engine_run *run)
{
    const pidnn_params law = pidnn_read_table(table, SENSORS, ACTUATORS, MEASURED);
    const pidnn_memory m = pidnn_open(&law, c->controller);
    for (int s = 0; s < SENSORS; s++)
        pidnn_prime(&law, &m, s, c->y[s], c->y[s]);
    for (int i = 0; i < MEASURED; i++)
        m.w[i] = pidnn_scaled(&law.disturbance[i], v_all(run->inputs[ACTUATORS + MEASURED_INDEX[i]]));
    for (int h = 0; h < ACTUATORS; h++) {
        m.u[h] = c->u[h];
        pidnn_align(&law, &m, h);
    }
}

INLINE void control(chain *c, const lane *table, const sample *now, const lane *r, const engine_outside *outside,
                    count k)
{
    const pidnn_params law = pidnn_read_table(table, SENSORS, ACTUATORS, MEASURED);
    const pidnn_memory m = pidnn_open(&law, c->controller);
    lane v[ACTUATORS];
    for (int s = 0; s < SENSORS; s++)
        pidnn_sense(&law, &m, s, r[s], sensor_value(c, now, s));
    for (int i = 0; i < MEASURED; i++)
        pidnn_sense_disturbance(&law, &m, i, measured_value(now, i));
    for (int h = 0; h < ACTUATORS; h++)
        v[h] = pidnn_demand(&law, &m, h);
    for (int h = 0; h < ACTUATORS; h++) {
        if (RATE_LIMITS)
            pidnn_move(&law, &m, h, v[h]);
        else /* the same, in a third of the operations */
            m.u[h] = pidnn_clamp(v[h], law.actuator[h].min, law.actuator[h].max);
        pidnn_track(&law, &m, h, v[h]);
        c->u[h] = m.u[h];
    }
}

#endif

INLINE void start_chain(chain *c, const lane *table, lane *lines, const engine_run *run)
{
    lane taps[TAPS + 1], rest[INPUTS], quiet[NOISES + 1] = {0};
    *c = (chain){0};
    c->alive = ~c->alive;
    for (int i = 0; i < STATES; i++)
        c->x[i] = v_all(run->state[i]);
    for (int i = 0; i < INPUTS; i++) {
        rest[i] = v_all(run->inputs[i]);
        for (count j = LINE_START[i]; j < LINE_START[i + 1]; j++)
            lines[j] = rest[i];
    }
    read_taps(taps, rest, lines, 0);
#ifdef OPAQUE
    for (int s = 0; s < READINGS; s++)
        c->y[s] = run->measurements[s];
#else
    plant_measure(c->x, taps, quiet, c->y);
#endif
    for (int h = 0; h < ACTUATORS; h++)
        c->u[h] = rest[h];
    tally_start(c->tally);
    start_controller(c, table, run);
}

/* Sample k of one chain. Returns 0 if the run must stop. */
INLINE int advance(chain *c, const lane *table, lane *lines, const engine_batch *batch, const engine_run *run,
                   const sample *now, const lane *constants, count k)
{
    const lane *shift = table + batch->width - SENSORS, *disturbances = now->channel + SENSORS + ACTUATORS;
    lane r[SENSORS], last[ACTUATORS], inputs[INPUTS], taps[TAPS + 1];
    for (int s = 0; s < SENSORS; s++)
        r[s] = now->channel[s] + shift[s];
    for (int h = 0; h < ACTUATORS; h++)
        last[h] = c->u[h];
    control(c, table, now, r, batch->outside, k);
    for (int i = 0; i < INPUTS; i++)
        inputs[i] = i < ACTUATORS ? c->u[i] + now->channel[SENSORS + i] : now->channel[SENSORS + i];
#ifdef OPAQUE
    if (!batch->outside->plant(inputs, c->y))
        return 0;
#else
    read_taps(taps, inputs, lines, k);
    for (count i = 0; i < (EXACT ? 1 : run->substeps); i++) {
        const lane substep[] = {v_all((double)i), v_all((double)run->substeps)};
        plant_advance(c->x, taps, now->model_noise, substep, c->x);
    }
    plant_measure(c->x, taps, now->model_noise, c->y);
#endif
    for (int s = 0; s < SENSORS; s++)
        c->alive &= WHERE(c->y[s] >= run->low[s]) & WHERE(c->y[s] <= run->high[s]);
    c->survived -= c->alive;
    if (k >= run->score_from) {
        const lane clock[] = {v_all((double)(k + 1)), v_all((double)(k + 1 - run->score_from))};
        tally_update(c->tally, r, c->y, c->u, last, disturbances, clock, constants, c->tally);
    }
    return 1;
}

/* Nothing is left to learn from lanes that have all diverged. A full trace goes on, to show what happened. */
INLINE int worth_running(const chain *chains, const engine_batch *batch)
{
    int any = batch->outside && batch->outside->stride == 1;
    for (int g = 0; g < CHAINS; g++)
        for (int l = 0; l < LANES; l++)
            any |= AT(chains[g].alive, l) != 0;
    return any;
}

static void run_job(const engine_batch *batch, count first, count index, lane *restrict workspace)
{
    const engine_run run = batch->runs[index];
    const count size = batch->width + LINE_START[INPUTS];
    chain chains[CHAINS];
    sample now = {0};
    lane constants[CONSTANTS + 1];
    count knot = -1, next = 0;
    int ramps = 0, running = 1;
    for (int i = 0; i < CONSTANTS; i++)
        constants[i] = v_all(run.constants[i]);
    for (int g = 0; g < CHAINS; g++) {
        load_lanes(workspace + g * size, batch->rows, batch->width, first + g * LANES, batch->candidates);
        start_chain(&chains[g], workspace + g * size, workspace + g * size + batch->width, &run);
    }
    for (count k = 0; running && k < run.samples; k++) {
        if (k == next || ramps) {
            if (k == next)
                next = run.starts[++knot + 1];
            ramps = 0;
            for (int i = 0; i < CHANNELS; i++) {
                const double slope = run.slopes[knot * CHANNELS + i];
                now.channel[i] = v_all(run.values[knot * CHANNELS + i] + slope * (double)(k - run.starts[knot]));
                ramps |= slope != 0;
            }
        }
        if (run.noise)
            draw_noise(&now, &run, k);
        for (int g = 0; g < CHAINS; g++)
            running = advance(&chains[g], workspace + g * size, workspace + g * size + batch->width, batch, &run,
                              &now, constants, k);
        if (k % 256 == 255)
            running &= worth_running(chains, batch);
    }
    for (int g = 0; g < CHAINS; g++) {
        const lane clock[] = {v_all((double)run.samples), v_all((double)(run.samples - run.score_from))};
        lane figures[FIGURES + 1];
        tally_finish(chains[g].tally, clock, constants, figures);
        for (int l = 0; l < LANES && first + g * LANES + l < batch->candidates; l++) {
            double *out = batch->figures + ((first + g * LANES + l) * batch->run_count + index) * (1 + FIGURES);
            out[0] = (double)AT(chains[g].survived, l) / (double)run.samples;
            for (int i = 0; i < FIGURES; i++)
                out[1 + i] = AT(figures[i], l);
        }
    }
}

EXPORT count workspace_lanes(count width) { return CHAINS * (width + LINE_START[INPUTS]); }

EXPORT count batch_jobs(const engine_batch *batch)
{
    return (batch->candidates + CHAINS * LANES - 1) / (CHAINS * LANES) * batch->run_count;
}

EXPORT void run_batch(const engine_batch *batch, count first_job, count stride, double *workspace)
{
    const unsigned before = flush_subnormals();
    const count jobs = batch_jobs(batch), blocks = jobs / batch->run_count;
    for (count job = first_job; job < jobs; job += stride)
        run_job(batch, job % blocks * CHAINS * LANES, job / blocks, align_lanes(workspace));
    restore_subnormals(before);
}

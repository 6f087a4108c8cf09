/* The PID neural network control law. C99; no heap, clock, I/O or libm.
 *
 * Signals are deviations from nominal, divided by their span. For sensor s and actuator h:
 *
 *   P[s]  = a[s,P] r + b[s,P] y
 *   D[s]  = low-pass of the change in (a[s,D] r + b[s,D] y)
 *   I[h] += sum over s of W[s,I,h] (a[s,I] r + b[s,I] y)
 *   v[h]  = I[h] + sum over s of (W[s,P,h] P[s] + W[s,D,h] D[s]) + feedforward
 *   u[h]  = v[h] within its range and rate limits
 *   I    += A (u - v)
 *
 * Define PIDNN_REAL as float or double, then include this file. Everything is static, so
 * controllers of any sizes and precisions link into one program. Build without fast-math: the
 * integrator's compensation and the NaN tests depend on it. For the same bits on every processor,
 * turn contraction off too, as an export does.
 *
 * The caller owns the state: PIDNN_STATE_SIZE(...) reals, set up by pidnn_reset.
 * All inputs and outputs are in engineering units.
 */
#ifndef PIDNN_H
#define PIDNN_H

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Build without -ffast-math: it removes the tests for bad samples, and the integrator's compensation."
#endif

typedef PIDNN_REAL pidnn_real;

#define PIDNN_STATE_SIZE(sensors, actuators, disturbances) \
    (5 * (sensors) + 5 * (actuators) + (disturbances) + 3)

enum { PIDNN_P, PIDNN_I, PIDNN_D, PIDNN_NEURONS };

/* A sensor or a measured disturbance. A sample outside the valid range is bad. */
typedef struct {
    pidnn_real nominal, scale; /* scale = 1 / span */
    pidnn_real valid_min, valid_max;
    pidnn_real pole; /* of its filter: T / (T + sample time) */
} pidnn_reading;

typedef struct {
    pidnn_real a[PIDNN_NEURONS], b[PIDNN_NEURONS];
    pidnn_real pole; /* of the D-neuron's filter */
} pidnn_neurons;

typedef struct {
    pidnn_real nominal, span, scale;
    pidnn_real min, max, max_move; /* max_move is per sample */
    pidnn_real safe;
} pidnn_actuator;

typedef struct {
    int sensors, actuators, disturbances;
    const pidnn_reading *sensor;
    const pidnn_reading *disturbance; /* may be null if there are none; so may feedforward */
    const pidnn_neurons *neurons;     /* [sensor] */
    const pidnn_actuator *actuator;
    const pidnn_real *weights;        /* W: [sensor][neuron][actuator] */
    const pidnn_real *feedforward;    /* [disturbance][actuator] */
    const pidnn_real *tracking;       /* A: [actuator][actuator] */
    const unsigned char *pairing;     /* [actuator]: the sensor whose loop it serves */
    const unsigned char *has_safe;    /* [actuator]: 0 holds on a trip */
    unsigned long trip_samples;       /* this many bad samples in a row trip; at most 2^24 */
} pidnn_params;

/* Names for the parts of the state. */
typedef struct {
    pidnn_real *y, *p, *i, *d, *d_input;              /* [sensor] */
    pidnn_real *sum, *carry, *excess, *u, *automatic; /* [actuator]; sum is I, excess is u - v */
    pidnn_real *w;                                    /* [disturbance] */
    pidnn_real *phase, *bad_run, *ignored;
} pidnn_memory;

static inline pidnn_memory pidnn_open(const pidnn_params *c, pidnn_real *state)
{
    pidnn_memory m;
    m.y = state;
    m.p = m.y + c->sensors;
    m.i = m.p + c->sensors;
    m.d = m.i + c->sensors;
    m.d_input = m.d + c->sensors;
    m.sum = m.d_input + c->sensors;
    m.carry = m.sum + c->actuators;
    m.excess = m.carry + c->actuators;
    m.u = m.excess + c->actuators;
    m.automatic = m.u + c->actuators;
    m.w = m.automatic + c->actuators;
    m.phase = m.w + c->disturbances;
    m.bad_run = m.phase + 1;
    m.ignored = m.phase + 2;
    return m;
}

/* ---- The arithmetic. It has no branch on a value, so pidnn_real may be a SIMD vector. ---- */

#ifndef PIDNN_LANES
static inline pidnn_real pidnn_clamp(pidnn_real x, pidnn_real low, pidnn_real high)
{
    x = x > low ? x : low;
    return x < high ? x : high;
}
#endif

static inline pidnn_real pidnn_scaled(const pidnn_reading *signal, pidnn_real value)
{
    return (value - signal->nominal) * signal->scale;
}

static inline pidnn_real pidnn_low_pass(pidnn_real last, pidnn_real input, pidnn_real pole)
{
    return input + pole * (last - input);
}

static inline void pidnn_sense(const pidnn_params *c, const pidnn_memory *m, int s,
                               pidnn_real setpoint, pidnn_real measurement)
{
    const pidnn_reading *sensor = &c->sensor[s];
    const pidnn_neurons *n = &c->neurons[s];
    const pidnn_real r = pidnn_scaled(sensor, setpoint);
    const pidnn_real y = pidnn_low_pass(m->y[s], pidnn_scaled(sensor, measurement), sensor->pole);
    const pidnn_real d_input = n->a[PIDNN_D] * r + n->b[PIDNN_D] * y;
    m->y[s] = y;
    m->p[s] = n->a[PIDNN_P] * r + n->b[PIDNN_P] * y;
    m->i[s] = n->a[PIDNN_I] * r + n->b[PIDNN_I] * y;
    m->d[s] = pidnn_low_pass(m->d[s], d_input - m->d_input[s], n->pole);
    m->d_input[s] = d_input;
}

static inline void pidnn_sense_disturbance(const pidnn_params *c, const pidnn_memory *m, int k,
                                           pidnn_real value)
{
    const pidnn_reading *signal = &c->disturbance[k];
    m->w[k] = pidnn_low_pass(m->w[k], pidnn_scaled(signal, value), signal->pole);
}

static inline pidnn_real pidnn_weight(const pidnn_params *c, int s, int neuron, int h)
{
    return c->weights[(s * PIDNN_NEURONS + neuron) * c->actuators + h];
}

/* The part of v[h] that is not the integral. */
static inline pidnn_real pidnn_direct(const pidnn_params *c, const pidnn_memory *m, int h)
{
    pidnn_real v = pidnn_weight(c, 0, PIDNN_P, h) * m->p[0] + pidnn_weight(c, 0, PIDNN_D, h) * m->d[0];
    for (int s = 1; s < c->sensors; s++)
        v += pidnn_weight(c, s, PIDNN_P, h) * m->p[s] + pidnn_weight(c, s, PIDNN_D, h) * m->d[s];
    for (int k = 0; k < c->disturbances; k++)
        v += c->feedforward[k * c->actuators + h] * m->w[k];
    return v;
}

/* Advance I[h] and return it. Call it for every actuator before pidnn_track is called for any. */
static inline pidnn_real pidnn_integrate(const pidnn_params *c, const pidnn_memory *m, int h)
{
    /* The sum is compensated: in float32 a plain one never integrates a small error. */
    pidnn_real change = m->carry[h], sum;
    for (int j = 0; j < c->actuators; j++)
        change += c->tracking[h * c->actuators + j] * m->excess[j];
    for (int s = 0; s < c->sensors; s++)
        change += pidnn_weight(c, s, PIDNN_I, h) * m->i[s];
    sum = m->sum[h] + change;
    m->carry[h] = change - (sum - m->sum[h]);
    m->sum[h] = sum;
    return sum;
}

/* Return v[h]. To `align` is to set I[h] so that v[h] equals the present u[h], and not to advance it. */
static inline pidnn_real pidnn_output(const pidnn_params *c, const pidnn_memory *m, int h, int align)
{
    const pidnn_actuator *a = &c->actuator[h];
    const pidnn_real direct = pidnn_direct(c, m, h), zero = {0};
    if (!align)
        return a->nominal + a->span * (pidnn_integrate(c, m, h) + direct);
    m->sum[h] = (m->u[h] - a->nominal) * a->scale - direct;
    m->carry[h] = zero;
    return m->u[h];
}

static inline pidnn_real pidnn_demand(const pidnn_params *c, const pidnn_memory *m, int h)
{
    return pidnn_output(c, m, h, 0);
}

static inline pidnn_real pidnn_align(const pidnn_params *c, const pidnn_memory *m, int h)
{
    return pidnn_output(c, m, h, 1);
}

/* Move u[h] towards `wanted`, within its limits. */
static inline void pidnn_move(const pidnn_params *c, const pidnn_memory *m, int h, pidnn_real wanted)
{
    const pidnn_actuator *a = &c->actuator[h];
    m->u[h] = pidnn_clamp(pidnn_clamp(wanted, a->min, a->max), m->u[h] - a->max_move, m->u[h] + a->max_move);
}

static inline void pidnn_track(const pidnn_params *c, const pidnn_memory *m, int h, pidnn_real v)
{
    m->excess[h] = (m->u[h] - v) * c->actuator[h].scale;
}

/* Take a sample as if the signal had always had that value. */
static inline void pidnn_prime(const pidnn_params *c, const pidnn_memory *m, int s,
                               pidnn_real setpoint, pidnn_real measurement)
{
    const pidnn_real zero = {0};
    m->y[s] = pidnn_scaled(&c->sensor[s], measurement);
    pidnn_sense(c, m, s, setpoint, measurement);
    m->d[s] = zero;
}

/* ---- Modes, bad samples and the trip. ---- */

#ifndef PIDNN_LANES

#define PIDNN_MAX_SIGNALS 64

#ifndef PIDNN_UNROLL
#define PIDNN_UNROLL /* A small controller may make this a pragma that unrolls the loop over its sensors. */
#endif

enum { PIDNN_AUTO, PIDNN_MANUAL, PIDNN_TRACKING };

/* The bits of the status. */
enum {
    PIDNN_BAD_SAMPLE = 1, /* the actuators in auto hold */
    PIDNN_TRIPPED = 2,    /* at the safe values until pidnn_resume */
    PIDNN_LIMITED = 4,    /* an actuator in auto is at a range or rate limit */
    PIDNN_IGNORED = 8     /* a bad value that no actuator in auto depends on */
};

/* What the next good sample must do. Each includes those before it, and their bits. */
enum { PIDNN_RUN = 0, PIDNN_ALIGN = 1, PIDNN_PRIME = 3, PIDNN_STOP = 7 };

typedef struct {
    const pidnn_real *setpoints, *measurements; /* [sensor] */
    const pidnn_real *disturbances;
    const unsigned char *modes; /* [actuator]; an unknown mode counts as manual */
    const pidnn_real *values;   /* [actuator]: the manual value or the read-back; unused in auto */
} pidnn_inputs;

static inline int pidnn_finite(pidnn_real x)
{
    return x - x == 0;
}

static inline int pidnn_valid(const pidnn_reading *signal, pidnn_real value)
{
    return value >= signal->valid_min && value <= signal->valid_max;
}

/* At rest at the nominal point, all in auto. */
static inline void pidnn_reset(const pidnn_params *c, pidnn_real *state)
{
    const pidnn_memory m = pidnn_open(c, state);
    for (int k = 0; k < PIDNN_STATE_SIZE(c->sensors, c->actuators, c->disturbances); k++)
        state[k] = 0;
    for (int h = 0; h < c->actuators; h++) {
        m.u[h] = pidnn_clamp(c->actuator[h].nominal, c->actuator[h].min, c->actuator[h].max);
        m.automatic[h] = 1;
    }
}

/* Go on without a bump from the actuators' `present` values: at start, and after the parameters
 * change. A value that is not finite is skipped. A trip stays latched. */
static inline void pidnn_start(const pidnn_params *c, pidnn_real *state, const pidnn_real *present)
{
    const pidnn_memory m = pidnn_open(c, state);
    for (int h = 0; h < c->actuators; h++) {
        const pidnn_real u = pidnn_finite(present[h]) ? present[h] : m.u[h];
        m.u[h] = pidnn_clamp(u, c->actuator[h].min, c->actuator[h].max);
    }
    if (*m.phase != (pidnn_real)PIDNN_STOP)
        *m.phase = PIDNN_PRIME;
}

/* Go to the safe values at the next step, past the rate limits. */
static inline void pidnn_trip(const pidnn_params *c, pidnn_real *state)
{
    *pidnn_open(c, state).phase = PIDNN_STOP;
}

/* Leave a trip, without a bump. Returns 0 if there was none. */
static inline int pidnn_resume(const pidnn_params *c, pidnn_real *state)
{
    const pidnn_memory m = pidnn_open(c, state);
    if (*m.phase != (pidnn_real)PIDNN_STOP)
        return 0;
    *m.phase = PIDNN_PRIME;
    *m.bad_run = 0;
    return 1;
}

/* What one step has found out. It is kept in integers, which a small processor tests quickest. */
typedef struct {
    int phase;
    unsigned status;
    unsigned char good[PIDNN_MAX_SIGNALS], good_disturbance[PIDNN_MAX_SIGNALS];
} pidnn_findings;

/* Whether an actuator in auto depends on sensor s. One that is paired with none serves them all. */
static inline int pidnn_needed(const pidnn_params *c, const pidnn_inputs *in, int s, int any_auto)
{
    int paired = 0;
    for (int h = 0; h < c->actuators; h++) {
        if (c->pairing[h] == s && in->modes[h] == PIDNN_AUTO)
            return 1;
        paired |= c->pairing[h] == s;
    }
    return !paired && any_auto;
}

static inline void pidnn_inspect(const pidnn_params *c, const pidnn_memory *m, const pidnn_inputs *in,
                                 pidnn_findings *f)
{
    int any_auto = 0;
    pidnn_real ignored = 0;
    f->phase = (int)*m->phase;
    f->status = 0;
    for (int h = 0; h < c->actuators; h++) {
        const pidnn_real automatic = in->modes[h] == PIDNN_AUTO ? 1 : 0;
        if (automatic != m->automatic[h])
            f->phase |= PIDNN_ALIGN;
        m->automatic[h] = automatic;
        any_auto |= in->modes[h] == PIDNN_AUTO;
    }
    for (int s = 0; s < c->sensors; s++) {
        f->good[s] = 1;
        if (!pidnn_valid(&c->sensor[s], in->measurements[s]) || !pidnn_valid(&c->sensor[s], in->setpoints[s])) {
            f->good[s] = 0;
            f->status |= pidnn_needed(c, in, s, any_auto) ? PIDNN_BAD_SAMPLE : PIDNN_IGNORED;
            ignored += 1;
        }
    }
    for (int k = 0; k < c->disturbances; k++) {
        f->good_disturbance[k] = (unsigned char)pidnn_valid(&c->disturbance[k], in->disturbances[k]);
        if (!f->good_disturbance[k])
            f->status |= any_auto ? PIDNN_BAD_SAMPLE : PIDNN_IGNORED;
    }
    if (!(f->status & PIDNN_BAD_SAMPLE)) {
        /* A sensor that comes back has jumped, which must not kick the loops that ran on. */
        if (!any_auto || ignored < *m->ignored)
            f->phase |= PIDNN_PRIME;
        *m->ignored = ignored;
    }
}

/* Work out v for a good sample. If it overflows, the sample was bad after all. */
static inline void pidnn_compute(const pidnn_params *c, const pidnn_memory *m, const pidnn_inputs *in,
                                 pidnn_findings *f, pidnn_real *v)
{
    const int prime = f->phase == PIDNN_PRIME, align = f->phase != PIDNN_RUN;
    pidnn_real overflow = 0;
    PIDNN_UNROLL
    for (int s = 0; s < c->sensors; s++) {
        if (f->good[s]) {
            if (prime)
                m->y[s] = pidnn_scaled(&c->sensor[s], in->measurements[s]);
            pidnn_sense(c, m, s, in->setpoints[s], in->measurements[s]);
        } else {
            m->d[s] *= c->neurons[s].pole;
        }
        if (prime)
            m->d[s] = 0;
    }
    for (int k = 0; k < c->disturbances; k++) {
        if (!f->good_disturbance[k])
            continue;
        if (prime)
            m->w[k] = pidnn_scaled(&c->disturbance[k], in->disturbances[k]);
        pidnn_sense_disturbance(c, m, k, in->disturbances[k]);
    }
    for (int h = 0; h < c->actuators; h++) {
        v[h] = pidnn_output(c, m, h, align);
        overflow *= v[h] + m->sum[h]; /* 0 times anything finite is 0 */
    }
    f->phase = PIDNN_RUN;
    if (overflow != 0) {
        f->phase = PIDNN_PRIME;
        f->status |= PIDNN_BAD_SAMPLE;
    }
}

/* Out of auto an actuator follows its value even while others hold: the operator keeps control. */
static inline void pidnn_actuate(const pidnn_params *c, const pidnn_memory *m, const pidnn_inputs *in,
                                 pidnn_findings *f, pidnn_real *u)
{
    const unsigned hold = f->status & PIDNN_BAD_SAMPLE;
    for (int h = 0; h < c->actuators; h++) {
        const pidnn_actuator *a = &c->actuator[h];
        const int mode = in->modes[h];
        if (mode == PIDNN_AUTO ? !hold : pidnn_finite(in->values[h])) {
            const pidnn_real wanted = mode == PIDNN_AUTO ? u[h] : in->values[h];
            if (mode == PIDNN_TRACKING) /* It is already there, so no rate limit applies. */
                m->u[h] = pidnn_clamp(wanted, a->min, a->max);
            else
                pidnn_move(c, m, h, wanted);
            if (m->u[h] != wanted && mode == PIDNN_AUTO)
                f->status |= PIDNN_LIMITED;
        } else if (mode != PIDNN_AUTO) {
            f->status |= PIDNN_IGNORED;
        }
        if (!hold)
            pidnn_track(c, m, h, u[h]);
        u[h] = m->u[h];
    }
}

/* One sample. Writes u[actuator], which must not overlap an input, and returns the status bits.
 * For any input, every output is finite and within its range. */
static inline unsigned pidnn_step(const pidnn_params *c, pidnn_real *state, const pidnn_inputs *in,
                                  pidnn_real *u)
{
    const pidnn_memory m = pidnn_open(c, state);
    pidnn_findings f;
    pidnn_inspect(c, &m, in, &f);
    if (f.phase != PIDNN_STOP) {
        if (!(f.status & PIDNN_BAD_SAMPLE))
            pidnn_compute(c, &m, in, &f, u);
        if (!(f.status & PIDNN_BAD_SAMPLE))
            *m.bad_run = 0;
        else if ((*m.bad_run += 1) >= (pidnn_real)c->trip_samples)
            f.phase = PIDNN_STOP;
    }
    *m.phase = (pidnn_real)f.phase;
    if (f.phase != PIDNN_STOP) {
        pidnn_actuate(c, &m, in, &f, u);
        return f.status;
    }
    for (int h = 0; h < c->actuators; h++)
        u[h] = m.u[h] = c->has_safe[h] ? c->actuator[h].safe : m.u[h];
    return f.status | PIDNN_TRIPPED;
}

#endif /* PIDNN_LANES */
#endif /* PIDNN_H */

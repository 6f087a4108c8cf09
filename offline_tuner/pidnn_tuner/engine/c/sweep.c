/* The loop's frequency response, one candidate in each lane. model.h holds only the sizes. */
#include "lane.h"
#include "interface.h"
#include "model.h"

/* The loop is cut on its narrower side. At the actuators that is the same algebra with P and K transposed. */
#if SENSORS > ACTUATORS
#define LOOPS ACTUATORS
#define N SENSORS
#define CELL(matrix, row, column) (matrix)->at[column][row]
#else
#define LOOPS SENSORS
#define N ACTUATORS
#define CELL(matrix, row, column) (matrix)->at[row][column]
#endif
#define SQUARINGS 7

typedef struct { lane re, im; } cx;
typedef struct { cx at[N][N]; } matrix;
typedef struct { matrix k, kp, m, s, gram, power, next; } scratch;

INLINE cx real(lane x) { return (cx){x, v_all(0)}; }
INLINE cx read_cx(const double *z) { return (cx){v_all(z[0]), v_all(z[1])}; }
INLINE cx add(cx a, cx b) { return (cx){a.re + b.re, a.im + b.im}; }
INLINE cx sub(cx a, cx b) { return (cx){a.re - b.re, a.im - b.im}; }
INLINE cx scale(cx a, lane x) { return (cx){a.re * x, a.im * x}; }
INLINE cx conjugate(cx a) { return (cx){a.re, -a.im}; }
INLINE cx mul(cx a, cx b) { return (cx){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
INLINE lane norm(cx a) { return a.re * a.re + a.im * a.im; }
INLINE cx inverse(cx a) { return scale(conjugate(a), 1 / norm(a)); }

INLINE cx low_pass(lane pole, cx back) { return scale(inverse(sub(real(v_all(1)), scale(back, pole))), 1 - pole); }

/* K(z): from minus the measurements to the actuators. */
static void feedback(const pidnn_params *c, cx z, matrix *k)
{
    const cx back = inverse(z), change = sub(real(v_all(1)), back), total = inverse(change);
    for (int s = 0; s < SENSORS; s++) {
        const pidnn_neurons *n = &c->neurons[s];
        const cx filter = low_pass(c->sensor[s].pole, back);
        const cx p = scale(filter, -n->b[PIDNN_P]), i = scale(mul(filter, total), -n->b[PIDNN_I]);
        const cx d = scale(mul(mul(filter, change), low_pass(n->pole, back)), -n->b[PIDNN_D]);
        for (int h = 0; h < ACTUATORS; h++)
            CELL(k, h, s) = add(add(scale(p, pidnn_weight(c, s, PIDNN_P, h)), scale(i, pidnn_weight(c, s, PIDNN_I, h))),
                                scale(d, pidnn_weight(c, s, PIDNN_D, h)));
    }
}

INLINE void product(matrix *restrict out, const matrix *a, const matrix *b, int rows, int inner, int columns)
{
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) {
            cx sum = mul(a->at[i][0], b->at[0][j]);
            for (int k = 1; k < inner; k++)
                sum = add(sum, mul(a->at[i][k], b->at[k][j]));
            out->at[i][j] = sum;
        }
}

/* Lanes cannot pivot apart, so neither of these two does. The verdict checks the result by other means. */
static cx determinant(matrix *m, int n)
{
    cx result = real(v_all(1));
    for (int p = 0; p < n; p++) {
        const cx reciprocal = inverse(m->at[p][p]);
        result = mul(result, m->at[p][p]);
        for (int i = p + 1; i < n; i++) {
            const cx factor = mul(m->at[i][p], reciprocal);
            for (int j = p + 1; j < n; j++)
                m->at[i][j] = sub(m->at[i][j], mul(factor, m->at[p][j]));
        }
    }
    return result;
}

/* Invert in place, and return the determinant. */
static cx invert(matrix *m)
{
    cx result = real(v_all(1));
    for (int p = 0; p < LOOPS; p++) {
        const cx reciprocal = inverse(m->at[p][p]);
        result = mul(result, m->at[p][p]);
        m->at[p][p] = real(v_all(1));
        for (int j = 0; j < LOOPS; j++)
            m->at[p][j] = mul(m->at[p][j], reciprocal);
        for (int i = 0; i < LOOPS; i++) {
            const cx factor = m->at[i][p];
            if (i == p)
                continue;
            m->at[i][p] = real(v_all(0));
            for (int j = 0; j < LOOPS; j++)
                m->at[i][j] = sub(m->at[i][j], mul(factor, m->at[p][j]));
        }
    }
    return result;
}

/* out = factor * a^H a. Returns its trace. */
static lane gram(matrix *restrict out, const matrix *a, int rows, lane factor)
{
    lane trace = v_all(0);
    for (int i = 0; i < LOOPS; i++) {
        for (int j = 0; j <= i; j++) {
            cx sum = mul(conjugate(a->at[0][i]), a->at[0][j]);
            for (int k = 1; k < rows; k++)
                sum = add(sum, mul(conjugate(a->at[k][i]), a->at[k][j]));
            out->at[i][j] = scale(sum, factor);
            out->at[j][i] = conjugate(out->at[i][j]);
        }
        trace += out->at[i][i].re;
    }
    return trace;
}

/* The largest singular value: exact up to two loops. Above that it is tr(G^(m+1)) / tr(G^m) for the Gram
 * matrix G and a large m, which is low by a few parts in a thousand at most, and smooth where two values meet. */
static lane peak(const matrix *a, int rows, scratch *w)
{
    lane trace = gram(&w->gram, a, rows, v_all(1)), sum = v_all(0);
#if LOOPS == 1
    return v_sqrt(trace + sum);
#elif LOOPS == 2
    sum = w->gram.at[0][0].re - w->gram.at[1][1].re;
    return v_sqrt((trace + v_sqrt(sum * sum + 4 * norm(w->gram.at[0][1]))) * 0.5);
#else
    const matrix *power = &w->gram;
    for (int round = 0; round < SQUARINGS; round++) {
        matrix *next = round % 2 ? &w->power : &w->next;
        trace = gram(next, power, LOOPS, 1 / (trace * trace + 1e-300));
        power = next;
    }
    for (int i = 0; i < LOOPS; i++)
        for (int j = 0; j < LOOPS; j++)
            sum += mul(w->gram.at[i][j], power->at[j][i]).re;
    return v_sqrt(sum / (trace + 1e-300));
#endif
}

/* det(I + P K), and the peaks that were asked for. */
static cx probe_free(const matrix *plant, int all_peaks, scratch *w, lane *peaks)
{
    cx result;
    product(&w->s, plant, &w->k, LOOPS, N, LOOPS);
    for (int s = 0; s < LOOPS; s++)
        w->s.at[s][s].re += 1;
    result = invert(&w->s);
    peaks[0] = peak(&w->s, LOOPS, w);
    if (all_peaks) {
        product(&w->m, &w->k, &w->s, N, LOOPS, LOOPS);
        peaks[2] = peak(&w->m, N, w);
        for (int s = 0; s < LOOPS; s++)
            w->s.at[s][s].re -= 1;
        peaks[1] = peak(&w->s, LOOPS, w);
    }
    return result;
}

/* The return difference of the loops left when the actuators in `set` are limited:
 * det(I + K P E_free + A E_set / (z - 1)) over det(I + A[set, set] / (z - 1)). */
static cx probe_limited(const pidnn_params *c, cx z, const unsigned char *set, scratch *w)
{
    const cx sum = inverse(sub(z, real(v_all(1))));
    int member[ACTUATORS], size = 0;
    for (int j = 0; j < ACTUATORS; j++) {
        for (int h = 0; h < ACTUATORS; h++)
            w->m.at[h][j] = set[j] ? scale(sum, c->tracking[h * ACTUATORS + j]) : CELL(&w->kp, h, j);
        w->m.at[j][j].re += 1;
        if (set[j])
            member[size++] = j;
    }
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++)
            w->s.at[i][j] = w->m.at[member[i]][member[j]];
    return mul(determinant(&w->m, ACTUATORS), inverse(determinant(&w->s, size)));
}

#define PROBES_PER_JOB 256

static void run_job(const engine_sweep *sweep, count first, count begin, lane *workspace)
{
    scratch *w = (scratch *)workspace;
    matrix *plant = (matrix *)(w + 1);
    lane *table = (lane *)(plant + 1);
    const pidnn_params law = pidnn_read_table(table, SENSORS, ACTUATORS, MEASURED);
    engine_probe last = {-1, -1, -1};
    load_lanes(table, sweep->rows, sweep->width, first, sweep->candidates);
    for (count index = begin; index < begin + PROBES_PER_JOB && index < sweep->probe_count; index++) {
        const engine_probe probe = sweep->probes[index];
        const int moved = probe.point != last.point || probe.plant != last.plant;
        const cx z = read_cx(sweep->contour + 2 * probe.point);
        const double *response =
            sweep->responses + 2 * SENSORS * ACTUATORS * (probe.point * sweep->plants + probe.plant);
        lane peaks[3] = {0};
        cx result;
        if (probe.point != last.point)
            feedback(&law, z, &w->k);
        for (int s = 0; moved && s < SENSORS; s++)
            for (int h = 0; h < ACTUATORS; h++)
                CELL(plant, s, h) = read_cx(response + 2 * (s * ACTUATORS + h));
        if (probe.limited < 0) {
            result = probe_free(plant, probe.limited == PROBE_ALL_PEAKS, w, peaks);
        } else {
            if (moved || last.limited < 0)
                product(&w->kp, N == ACTUATORS ? &w->k : plant, N == ACTUATORS ? plant : &w->k, ACTUATORS, SENSORS,
                        ACTUATORS);
            result = probe_limited(&law, z, sweep->sets + probe.limited * ACTUATORS, w);
        }
        last = probe;
        for (int l = 0; l < LANES && first + l < sweep->candidates; l++) {
            const count cell = (first + l) * sweep->probe_count + index;
            sweep->determinants[2 * cell] = AT(result.re, l);
            sweep->determinants[2 * cell + 1] = AT(result.im, l);
            for (int i = 0; i < 3; i++)
                sweep->peaks[3 * cell + i] = AT(peaks[i], l);
        }
    }
}

EXPORT count workspace_lanes(count width) { return width + (sizeof(scratch) + sizeof(matrix)) / sizeof(lane); }

EXPORT void run_sweep(const engine_sweep *sweep, count first_job, count stride, double *workspace)
{
    const unsigned before = flush_subnormals();
    const count parts = (sweep->probe_count + PROBES_PER_JOB - 1) / PROBES_PER_JOB;
    for (count job = first_job; job / parts * LANES < sweep->candidates; job += stride)
        run_job(sweep, job / parts * LANES, job % parts * PROBES_PER_JOB, align_lanes(workspace));
    restore_subnormals(before);
}

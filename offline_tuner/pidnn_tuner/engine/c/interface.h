/* What Python shares with the engine's builds. cffi parses this file, so it has no includes. */

/* One run of a closed loop, the same for every candidate. */
typedef struct {
    long long samples, score_from, substeps;
    /* The schedule: from sample starts[j] on, channel i is values[j][i] + slopes[j][i] * elapsed samples.
     * Channels are the set points, the loads and the disturbances. starts ends with `samples`. */
    const long long *starts;
    const double *values, *slopes;
    const double *state, *inputs, *measurements; /* the plant at rest */
    const double *low, *high;                    /* a sensor outside these has diverged */
    const double *noise;                         /* of sensors, then of measured disturbances; null for none */
    unsigned long long seed;
    const double *constants; /* for the tally */
} engine_run;

/* What a scalar run calls: the deployed kernel and, if the plant has no graph, the plant. */
typedef struct {
    void (*step)(void *binding);
    void *binding;
    double *setpoints, *measurements, *measured, *outputs;
    unsigned *status;
    int (*plant)(double *inputs, double *readings); /* returns 0 to stop the run */
    double *trace;                                  /* one row for every `stride` samples */
    long long stride;
} engine_outside;

typedef struct {
    const engine_run *runs;
    long long run_count, candidates, width;
    const double *rows; /* [candidate][width]: the kernel's table, then a shift of each set point */
    const engine_outside *outside;
    double *figures; /* [candidate][run]: the share of the run survived, then the tally's figures */
} engine_batch;

/* One place to look at the loop: a point of the contour, a plant and what to work out. */
typedef struct {
    int point, plant;
    int limited; /* a row of `sets`, or PROBE_SENSITIVITY or PROBE_ALL_PEAKS with every actuator free */
} engine_probe;

enum { PROBE_SENSITIVITY = -1, PROBE_ALL_PEAKS = -2 };

typedef struct {
    const engine_probe *probes;
    long long probe_count, plants, candidates, width;
    const double *rows;
    const double *contour;     /* [point], complex */
    const double *responses;   /* [point][plant][sensor][actuator], complex */
    const unsigned char *sets; /* [set][actuator] */
    double *determinants;      /* [candidate][probe], complex: of the return difference */
    double *peaks;             /* [candidate][probe][S, T, KS] */
} engine_sweep;

int lane_count(void);
long long workspace_lanes(long long width);
long long batch_jobs(const engine_batch *batch);
void run_batch(const engine_batch *batch, long long first_job, long long stride, double *workspace);
void run_sweep(const engine_sweep *sweep, long long first_job, long long stride, double *workspace);

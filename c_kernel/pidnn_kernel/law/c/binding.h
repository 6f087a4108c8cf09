/* What Python shares with the kernel. cffi parses this file, so it has no includes or guards. */

#define PIDNN_MAX_SIGNALS 64

typedef struct {
    int sensors, actuators, disturbances;
    unsigned long trip_samples;
    const void *table; /* these two in the controller's precision */
    void *state;
    unsigned char pairing[PIDNN_MAX_SIGNALS], has_safe[PIDNN_MAX_SIGNALS], modes[PIDNN_MAX_SIGNALS];
    double setpoints[PIDNN_MAX_SIGNALS], measurements[PIDNN_MAX_SIGNALS], measured[PIDNN_MAX_SIGNALS];
    double values[PIDNN_MAX_SIGNALS], outputs[PIDNN_MAX_SIGNALS];
    unsigned status;
} pidnn_binding;

/* PIDNN_DO_START takes the present values from `outputs`. */
enum { PIDNN_DO_RESET, PIDNN_DO_START, PIDNN_DO_TRIP, PIDNN_DO_RESUME };

void pidnn_step_float32(pidnn_binding *b);
void pidnn_step_float64(pidnn_binding *b);
void pidnn_command_float32(pidnn_binding *b, int command);
void pidnn_command_float64(pidnn_binding *b, int command);

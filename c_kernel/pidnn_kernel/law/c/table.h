/* Parameters that arrive at run time as one flat array, in the order of Law.table() in Python. */

static inline pidnn_params pidnn_read_table(const pidnn_real *table, int sensors, int actuators,
                                            int disturbances)
{
    pidnn_params c = {0};
    c.sensors = sensors;
    c.actuators = actuators;
    c.disturbances = disturbances;
    c.sensor = (const pidnn_reading *)table;
    c.disturbance = c.sensor + sensors;
    c.neurons = (const pidnn_neurons *)(c.disturbance + disturbances);
    c.actuator = (const pidnn_actuator *)(c.neurons + sensors);
    c.weights = (const pidnn_real *)(c.actuator + actuators);
    c.feedforward = c.weights + sensors * PIDNN_NEURONS * actuators;
    c.tracking = c.feedforward + disturbances * actuators;
    return c;
}

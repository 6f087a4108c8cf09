// Two exports of different sizes and precisions, used as their notes say.
#include <cassert>

#include "column.h"
#include "tank.h"

int main()
{
    column_state column;
    column_inputs in;
    column_real outputs[COLUMN_ACTUATORS] = {21.5f, -3.25f};
    column_init(&column, &in, outputs);

    // A reading that nobody has set is bad.
    assert(column_step(&column, &in, outputs) == COLUMN_BAD_SAMPLE);
    in.measurements[COLUMN_SENSOR_TOP] = 55;
    in.measurements[COLUMN_SENSOR_BOTTOM] = 20;
    in.disturbances[COLUMN_DISTURBANCE_FEED] = 1.5f;
    assert(column_step(&column, &in, outputs) == 0);
    assert(outputs[COLUMN_ACTUATOR_REFLUX] == 21.5f && outputs[COLUMN_ACTUATOR_STEAM] == -3.25f);
    column_step(&column, &in, outputs);
    assert(outputs[COLUMN_ACTUATOR_REFLUX] < 21.5f);

    // An old manual value does not come back after a trip.
    in.modes[COLUMN_ACTUATOR_REFLUX] = COLUMN_MANUAL;
    in.values[COLUMN_ACTUATOR_REFLUX] = 40;
    column_trip(&column);
    assert(column_step(&column, &in, outputs) == COLUMN_TRIPPED && outputs[COLUMN_ACTUATOR_REFLUX] == 0);
    column_resume(&column, &in);
    assert(column_step(&column, &in, outputs) == 0 && outputs[COLUMN_ACTUATOR_REFLUX] == 0);

    tank_state tank;
    tank_inputs level;
    tank_real pump = 0;
    tank_init(&tank, &level, nullptr);
    level.measurements[TANK_SENSOR_LEVEL] = 30;
    assert(tank_step(&tank, &level, &pump) == 0 && pump == 7.3);
    const tank_real present = 33;
    tank_restart(&tank, &present);
    assert(tank_step(&tank, &level, &pump) == 0 && pump == 33);
}

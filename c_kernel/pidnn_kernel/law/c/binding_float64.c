#define PIDNN_REAL double
#define BINDING_STEP pidnn_step_float64
#define BINDING_COMMAND pidnn_command_float64
#include "binding_body.h"

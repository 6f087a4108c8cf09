#define PIDNN_REAL float
#define BINDING_STEP pidnn_step_float32
#define BINDING_COMMAND pidnn_command_float32
#include "binding_body.h"

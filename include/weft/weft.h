#pragma once
// All that is needed to define an operator, schedule it and run it.

#include "weft/dsl/compute.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/operator.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/reduction.h"
#include "weft/dsl/script.h"
#include "weft/generators/jit.h"
#include "weft/generators/listing.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/context.h"
#include "weft/runtime/error.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/recipe.h"
#include "weft/schedules/registration.h"
#include "weft/schedules/schedule.h"
#include "weft/schedules/target.h"

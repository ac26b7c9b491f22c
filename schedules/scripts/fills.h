#pragma once
// The loops that give a script's arrays their first values.

#include "weft/dsl/stage.h"

namespace weft::scripts {

/// The script's body without the fills that isl proves to be overwritten.
Stmt without_dead_fills(const Stage& stage);

Stmt vectorized_fill(const Stmt& fill);

}  // namespace weft::scripts

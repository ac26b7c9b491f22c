#pragma once
// The demo's operator as plain loops. They have a file of their own for the sake of the compiler's flags.

#include "weft/runtime/buffer.h"

void plain_distances(const weft::Buffer& a, const weft::Buffer& b, const weft::Buffer& distances);

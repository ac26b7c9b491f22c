// The printed names of the element types.

#include "weft/runtime/dtype.h"

namespace weft {

std::string to_string(DType type) {
  if (type == boolean) return "bool";
  const std::string bits = std::to_string(8 * size_in_bytes(type));
  if (is_float(type)) return 'f' + bits;
  return (is_signed_integer(type) ? 'i' : 'u') + bits;
}

}  // namespace weft

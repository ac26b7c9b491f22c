// Chooses boxes greedily, comparing a vector of candidates with each survivor at once.

#include "detection/suppression.h"

namespace weft::ops {
namespace {

// This many candidates are compared with a survivor at once, one in each vector lane.
constexpr int group_size = 16;
constexpr int box_and_area = 5;

// These take one instruction each, unlike min and max. A NaN coordinate still makes the box's area NaN.
Expr lesser(const Expr& a, const Expr& b) { return select(a < b, a, b); }
Expr greater(const Expr& a, const Expr& b) { return select(a > b, a, b); }

using Fields = std::array<Expr, box_and_area>;

Fields fields_of(const Box& box) {
  return {box.left, box.top, box.right, box.bottom, (box.right - box.left) * (box.bottom - box.top)};
}

Fields read(const Array& boxes, const Expr& position) {
  Fields fields;
  for (int field = 0; field < box_and_area; ++field) fields[field] = boxes(field, position);
  return fields;
}

void write(const Array& boxes, const Expr& position, const Fields& fields) {
  for (int field = 0; field < box_and_area; ++field) boxes(field, position) = fields[field];
}

}  // namespace

Box Box::between(const Expr& x1, const Expr& y1, const Expr& x2, const Expr& y2) {
  return {lesser(x1, x2), lesser(y1, y2), greater(x2, x1), greater(y2, y1)};
}

Array GreedyChoice::survivors(Script& s, DType type, const Dim& most) {
  return s.scratch("survivors", type, {box_and_area, most});
}

void GreedyChoice::run(Script& s, const Array& survivors, const Expr& begin, const Expr& end,
                       const Expr& limit) const {
  Var survived = s.var("survived", 0);
  Var suppressing = s.var("suppressing", 0);
  for (const Expr& first : s.range("group", begin, end, group_size)) {
    s.break_if(survived >= limit);
    const Expr size = min(end - first, group_size);
    const Array group = s.scratch("group", survivors.dtype(), {box_and_area, group_size});
    const Array suppressed = s.scratch("suppressed", i32, {group_size});
    for (const Expr& member : s.range("member", size)) write(group, member, fields_of(box(first + member)));

    const auto suppress_by = [&](const Fields& a) {
      for (const Expr& lane : s.range("lane", group_size)) {
        const Fields b = read(group, lane);
        const Expr width = greater(lesser(a[2], b[2]) - greater(a[0], b[0]), 0);
        const Expr height = greater(lesser(a[3], b[3]) - greater(a[1], b[1]), 0);
        const Expr shared = s.let("shared", width * height);
        const Expr either = a[4] + b[4] - shared;
        suppressed(lane) |= select((either > 0) & is_too_much(shared / either), -1, 0);
      }
    };
    for (const Expr& earlier : s.range("earlier", suppressing)) suppress_by(read(survivors, earlier));

    for (const Expr& member : s.range("member", size)) {
      s.continue_if(suppressed(member) != 0);
      s.when(keep(first + member), [&] {
        const Fields winner = read(group, member);
        write(survivors, suppressing, winner);
        suppressing += 1;
        suppress_by(winner);
      });
      survived += 1;
      s.break_if(survived >= limit);
    }
  }
}

}  // namespace weft::ops

// Scripts as a textbook gives them, with no directive.

#include "weft/dsl/script.h"
#include "weft/schedules/registration.h"

namespace weft::bench {
namespace {

using Body = std::function<void(Script&, const Array&)>;

Operator with_output(const char* name, const TensorList& inputs, DType type, const std::vector<Dim>& shape,
                     const Body& body) {
  return {name, inputs, script("s", [&](Script& s) {
            const Array y = s.output("y", type, shape);
            body(s, y);
            return y;
          })};
}

// Causal, with an online softmax.
Operator attention() {
  const Tensor q = input("q", f32, {8, 512, 64}), k = input("k", f32, q.shape()),
               v = input("v", f32, q.shape());
  return with_output("attention", {q, k, v}, f32, q.shape(), [&](Script& s, const Array& y) {
    for (const Expr& h : s.range("h", 8)) {
      for (const Expr& i : s.range("i", 512)) {
        Var top = s.var("top", -1e30F);
        Var total = s.var("total", 0.0F);
        const Array mixed = s.scratch("mixed", f32, {64});
        for (const Expr& j : s.range("j", i + 1)) {
          Var dot = s.var("dot", 0.0F);
          for (const Expr& d : s.range("d", 64)) dot += q(h, i, d) * k(h, j, d);
          const Expr score = s.let("score", dot * 0.125F);
          const Expr new_top = s.let("new_top", max(top, score));
          const Expr fade = s.let("fade", exp(top - new_top));
          const Expr weight = s.let("weight", exp(score - new_top));
          total = total * fade + weight;
          for (const Expr& e : s.range("e", 64)) mixed(e) = mixed(e) * fade + weight * v(h, j, e);
          top = new_top;
        }
        for (const Expr& e : s.range("out", 64)) y(h, i, e) = mixed(e) / total;
      }
    }
  });
}

Operator recurrence() {
  const Tensor a = input("a", f32, {2, 1024, 512}), x = input("x", f32, a.shape());
  return with_output("recurrence", {a, x}, f32, a.shape(), [&](Script& s, const Array& y) {
    for (const Expr& b : s.range("b", 2)) {
      for (const Expr& c : s.range("c", 512)) {
        Var state = s.var("state", 0.0F);
        for (const Expr& t : s.range("t", 1024)) {
          state = a(b, t, c) * state + x(b, t, c);
          y(b, t, c) = state;
        }
      }
    }
  });
}

// The sparse matrix is in compressed rows.
Operator sparse_times_dense() {
  const Tensor starts = input("starts", i32, {4097}), columns = input("columns", i32, {131072});
  const Tensor values = input("values", f32, {131072}), x = input("x", f32, {4096, 128});
  return with_output("sparse_times_dense", {starts, columns, values, x}, f32, {4096, 128},
                     [&](Script& s, const Array& y) {
                       for (const Expr& i : s.range("i", 4096)) {
                         for (const Expr& p : s.range("p", starts(i), starts(i + 1))) {
                           for (const Expr& c : s.range("c", 128)) y(i, c) += values(p) * x(columns(p), c);
                         }
                       }
                     });
}

Operator histogram() {
  const Tensor x = input("x", i32, {2000000});
  return with_output("histogram", x, i32, {1000}, [&](Script& s, const Array& y) {
    for (const Expr& i : s.range("i", 2000000)) y(x(i)) += 1;
  });
}

Operator three_loops() {
  const Tensor a = input("a", f32, {384, 512}), b = input("b", f32, {512, 448});
  return with_output("three_loops", {a, b}, f32, {384, 448}, [&](Script& s, const Array& y) {
    for (const Expr& i : s.range("i", 384)) {
      for (const Expr& j : s.range("j", 448)) {
        for (const Expr& k : s.range("k", 512)) y(i, j) += a(i, k) * b(k, j);
      }
    }
  });
}

// Of 256 pairs of strings, with one row of the table at a time.
Operator edit_distance() {
  const Tensor a = input("a", i32, {256, 100}), b = input("b", i32, {256, 120});
  return with_output("edit_distance", {a, b}, i32, {256}, [&](Script& s, const Array& y) {
    for (const Expr& n : s.range("n", 256)) {
      const Array row = s.scratch("row", i32, {121});
      for (const Expr& j : s.range("j", 121)) row(j) = j;
      for (const Expr& i : s.range("i", 100)) {
        Var diagonal = s.var("diagonal", row(0));
        row(0) = i + 1;
        for (const Expr& j : s.range("j", 120)) {
          const Expr above = row(j + 1);
          row(j + 1) = min(min(above, row(j)) + 1, diagonal + select(a(n, i) == b(n, j), 0, 1));
          diagonal = above;
        }
      }
      y(n) = row(120);
    }
  });
}

Operator escape_time() {
  const Tensor reals = input("reals", f32, {512}), imaginaries = input("imaginaries", f32, {384});
  return with_output("escape_time", {reals, imaginaries}, i32, {384, 512}, [&](Script& s, const Array& y) {
    for (const Expr& i : s.range("i", 384)) {
      for (const Expr& j : s.range("j", 512)) {
        Var re = s.var("re", 0.0F), im = s.var("im", 0.0F), steps = s.var("steps", 0);
        s.loop_while([&] { return steps < 100 && re * re + im * im < 4; },
                     [&] {
                       const Expr next = s.let("next", re * re - im * im + reals(j));
                       im = 2 * re * im + imaginaries(i);
                       re = next;
                       steps += 1;
                     });
        y(i, j) = steps;
      }
    }
  });
}

Operator gravity() {
  const Tensor places = input("places", f32, {2048, 3}), masses = input("masses", f32, {2048});
  return with_output("gravity", {places, masses}, f32, {2048, 3}, [&](Script& s, const Array& y) {
    for (const Expr& i : s.range("i", 2048)) {
      Var fx = s.var("fx", 0.0F), fy = s.var("fy", 0.0F), fz = s.var("fz", 0.0F);
      for (const Expr& j : s.range("j", 2048)) {
        const Expr dx = places(j, 0) - places(i, 0), dy = places(j, 1) - places(i, 1),
                   dz = places(j, 2) - places(i, 2);
        const Expr square = s.let("square", dx * dx + dy * dy + dz * dz + 0.01F);
        const Expr pull = s.let("pull", masses(j) / (square * sqrt(square)));
        fx += dx * pull;
        fy += dy * pull;
        fz += dz * pull;
      }
      y(i, 0) = fx;
      y(i, 1) = fy;
      y(i, 2) = fz;
    }
  });
}

Operator segment_sums() {
  const Tensor starts = input("starts", i32, {10001}), x = input("x", f32, {1000000});
  return with_output("segment_sums", {starts, x}, f32, {10000}, [&](Script& s, const Array& y) {
    for (const Expr& i : s.range("i", 10000)) {
      for (const Expr& p : s.range("p", starts(i), starts(i + 1))) y(i) += x(p);
    }
  });
}

// One round of k-means: the sum of the points that are nearest to each centre.
Operator cluster_sums() {
  const Tensor points = input("points", f32, {20000, 16}), centres = input("centres", f32, {32, 16});
  return with_output("cluster_sums", {points, centres}, f32, {32, 16}, [&](Script& s, const Array& y) {
    for (const Expr& n : s.range("n", 20000)) {
      Var least = s.var("least", 1e30F), best = s.var("best", 0);
      for (const Expr& c : s.range("c", 32)) {
        Var square = s.var("square", 0.0F);
        for (const Expr& d : s.range("d", 16))
          square += (points(n, d) - centres(c, d)) * (points(n, d) - centres(c, d));
        s.when(square < least, [&] {
          least = square;
          best = c;
        });
      }
      for (const Expr& d : s.range("d", 16)) y(best, d) += points(n, d);
    }
  });
}

// The likeliest path of a hidden Markov model.
Operator viterbi() {
  const Tensor moves = input("moves", f32, {96, 96}), emissions = input("emissions", f32, {300, 96});
  return with_output("viterbi", {moves, emissions}, i32, {300}, [&](Script& s, const Array& y) {
    const Array scores = s.scratch("scores", f32, {301, 96});
    const Array before = s.scratch("before", i32, {300, 96});
    for (const Expr& t : s.range("t", 300)) {
      for (const Expr& j : s.range("j", 96)) {
        Var top = s.var("top", -1e30F), best = s.var("best", 0);
        for (const Expr& i : s.range("i", 96)) {
          const Expr score = s.let("score", scores(t, i) + moves(i, j));
          s.when(score > top, [&] {
            top = score;
            best = i;
          });
        }
        scores(t + 1, j) = top + emissions(t, j);
        before(t, j) = best;
      }
    }
    Var state = s.var("state", 0);
    for (const Expr& t : s.range("back", 299, -1, -1)) {
      y(t) = state;
      state = before(t, state);
    }
  });
}

// Forty steps of the heat equation, between two buffers.
Operator diffusion() {
  const Tensor x = input("x", f32, {256, 320});
  return with_output("diffusion", x, f32, x.shape(), [&](Script& s, const Array& y) {
    const Array next = s.scratch("next", f32, x.shape());
    for (const Expr& i : s.range("i", 256)) {
      for (const Expr& j : s.range("j", 320)) y(i, j) = x(i, j);
    }
    for ([[maybe_unused]] const Expr& t : s.range("t", 40)) {
      for (const Expr& i : s.range("i", 1, 255)) {
        for (const Expr& j : s.range("j", 1, 319))
          next(i, j) = (y(i - 1, j) + y(i + 1, j) + y(i, j - 1) + y(i, j + 1)) * 0.25F;
      }
      for (const Expr& i : s.range("i", 1, 255)) {
        for (const Expr& j : s.range("j", 1, 319)) y(i, j) = next(i, j);
      }
    }
  });
}

// A second-order recursive filter along each row.
Operator biquad() {
  const Tensor x = input("x", f32, {64, 8000});
  return with_output("biquad", x, f32, x.shape(), [&](Script& s, const Array& y) {
    for (const Expr& c : s.range("c", 64)) {
      Var first = s.var("first", 0.0F), second = s.var("second", 0.0F);
      for (const Expr& t : s.range("t", 8000)) {
        const Expr out = s.let("out", 0.2F * x(c, t) + first);
        first = 0.4F * x(c, t) + 0.6F * out + second;
        second = 0.2F * x(c, t) - 0.3F * out;
        y(c, t) = out;
      }
    }
  });
}

// Floyd and Warshall's method.
Operator shortest_paths() {
  const Tensor x = input("x", f32, {160, 160});
  return with_output("shortest_paths", x, f32, x.shape(), [&](Script& s, const Array& y) {
    for (const Expr& i : s.range("i", 160)) {
      for (const Expr& j : s.range("j", 160)) y(i, j) = x(i, j);
    }
    for (const Expr& k : s.range("k", 160)) {
      for (const Expr& i : s.range("i", 160)) {
        const Expr first_leg = y(i, k);
        for (const Expr& j : s.range("j", 160)) y(i, j) = min(y(i, j), first_leg + y(k, j));
      }
    }
  });
}

}  // namespace

WEFT_OPERATOR(attention);
WEFT_OPERATOR(recurrence);
WEFT_OPERATOR(sparse_times_dense);
WEFT_OPERATOR(histogram);
WEFT_OPERATOR(three_loops);
WEFT_OPERATOR(edit_distance);
WEFT_OPERATOR(escape_time);
WEFT_OPERATOR(gravity);
WEFT_OPERATOR(segment_sums);
WEFT_OPERATOR(cluster_sums);
WEFT_OPERATOR(viterbi);
WEFT_OPERATOR(diffusion);
WEFT_OPERATOR(biquad);
WEFT_OPERATOR(shortest_paths);

}  // namespace weft::bench

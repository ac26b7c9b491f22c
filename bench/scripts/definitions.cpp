// Scripts as a textbook gives them, with no directive.

#include "../named_sizes.h"
#include "weft/dsl/script.h"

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
Operator attention(const Sizes& size) {
  const Dim heads = size("heads", 8), length = size("length", 512), width = size("width", 64);
  const Tensor q = input("q", f32, {heads, length, width}), k = input("k", f32, q.shape()),
               v = input("v", f32, q.shape());
  return with_output("attention", {q, k, v}, f32, q.shape(), [&](Script& s, const Array& y) {
    for (const Expr& h : s.range("h", heads)) {
      for (const Expr& i : s.range("i", length)) {
        Var top = s.var("top", -1e30F);
        Var total = s.var("total", 0.0F);
        const Array mixed = s.scratch("mixed", f32, {width});
        for (const Expr& j : s.range("j", i + 1)) {
          Var dot = s.var("dot", 0.0F);
          for (const Expr& d : s.range("d", width)) dot += q(h, i, d) * k(h, j, d);
          const Expr score = s.let("score", dot * 0.125F);
          const Expr new_top = s.let("new_top", max(top, score));
          const Expr fade = s.let("fade", exp(top - new_top));
          const Expr weight = s.let("weight", exp(score - new_top));
          total = total * fade + weight;
          for (const Expr& e : s.range("e", width)) mixed(e) = mixed(e) * fade + weight * v(h, j, e);
          top = new_top;
        }
        for (const Expr& e : s.range("out", width)) y(h, i, e) = mixed(e) / total;
      }
    }
  });
}

Operator recurrence(const Sizes& size) {
  const Dim batch = size("batch", 2), length = size("length", 1024), channels = size("channels", 512);
  const Tensor a = input("a", f32, {batch, length, channels}), x = input("x", f32, a.shape());
  return with_output("recurrence", {a, x}, f32, a.shape(), [&](Script& s, const Array& y) {
    for (const Expr& b : s.range("b", batch)) {
      for (const Expr& c : s.range("c", channels)) {
        Var state = s.var("state", 0.0F);
        for (const Expr& t : s.range("t", length)) {
          state = a(b, t, c) * state + x(b, t, c);
          y(b, t, c) = state;
        }
      }
    }
  });
}

// The sparse matrix is in compressed rows.
Operator sparse_times_dense(const Sizes& size) {
  const Dim rows = size("rows", 4096), entries = size("entries", 131072), width = size("width", 128);
  const Tensor starts = input("starts", i32, {rows + 1}), columns = input("columns", i32, {entries});
  const Tensor values = input("values", f32, {entries}), x = input("x", f32, {rows, width});
  return with_output("sparse_times_dense", {starts, columns, values, x}, f32, {rows, width},
                     [&](Script& s, const Array& y) {
                       for (const Expr& i : s.range("i", rows)) {
                         for (const Expr& p : s.range("p", starts(i), starts(i + 1))) {
                           for (const Expr& c : s.range("c", width)) y(i, c) += values(p) * x(columns(p), c);
                         }
                       }
                     });
}

Operator histogram(const Sizes& size) {
  const Dim count = size("count", 2000000);
  const Tensor x = input("x", i32, {count});
  return with_output("histogram", x, i32, {1000}, [&](Script& s, const Array& y) {
    for (const Expr& i : s.range("i", count)) y(x(i)) += 1;
  });
}

Operator three_loops(const Sizes& size) {
  const Dim rows = size("rows", 384), depth = size("depth", 512), columns = size("columns", 448);
  const Tensor a = input("a", f32, {rows, depth}), b = input("b", f32, {depth, columns});
  return with_output("three_loops", {a, b}, f32, {rows, columns}, [&](Script& s, const Array& y) {
    for (const Expr& i : s.range("i", rows)) {
      for (const Expr& j : s.range("j", columns)) {
        for (const Expr& k : s.range("k", depth)) y(i, j) += a(i, k) * b(k, j);
      }
    }
  });
}

// Of pairs of strings, with one row of the table at a time.
Operator edit_distance(const Sizes& size) {
  const Dim pairs = size("pairs", 256), first = size("first", 100), second = size("second", 120);
  const Tensor a = input("a", i32, {pairs, first}), b = input("b", i32, {pairs, second});
  return with_output("edit_distance", {a, b}, i32, {pairs}, [&](Script& s, const Array& y) {
    for (const Expr& n : s.range("n", pairs)) {
      const Array row = s.scratch("row", i32, {second + 1});
      for (const Expr& j : s.range("j", second + 1)) row(j) = j;
      for (const Expr& i : s.range("i", first)) {
        Var diagonal = s.var("diagonal", row(0));
        row(0) = i + 1;
        for (const Expr& j : s.range("j", second)) {
          const Expr above = row(j + 1);
          row(j + 1) = min(min(above, row(j)) + 1, diagonal + select(a(n, i) == b(n, j), 0, 1));
          diagonal = above;
        }
      }
      y(n) = row(second);
    }
  });
}

Operator escape_time(const Sizes& size) {
  const Dim height = size("height", 384), width = size("width", 512);
  const Tensor reals = input("reals", f32, {width}), imaginaries = input("imaginaries", f32, {height});
  return with_output("escape_time", {reals, imaginaries}, i32, {height, width},
                     [&](Script& s, const Array& y) {
                       for (const Expr& i : s.range("i", height)) {
                         for (const Expr& j : s.range("j", width)) {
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

Operator gravity(const Sizes& size) {
  const Dim bodies = size("bodies", 2048);
  const Tensor places = input("places", f32, {bodies, 3}), masses = input("masses", f32, {bodies});
  return with_output("gravity", {places, masses}, f32, {bodies, 3}, [&](Script& s, const Array& y) {
    for (const Expr& i : s.range("i", bodies)) {
      Var fx = s.var("fx", 0.0F), fy = s.var("fy", 0.0F), fz = s.var("fz", 0.0F);
      for (const Expr& j : s.range("j", bodies)) {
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

Operator segment_sums(const Sizes& size) {
  const Dim segments = size("segments", 10000), count = size("count", 1000000);
  const Tensor starts = input("starts", i32, {segments + 1}), x = input("x", f32, {count});
  return with_output("segment_sums", {starts, x}, f32, {segments}, [&](Script& s, const Array& y) {
    for (const Expr& i : s.range("i", segments)) {
      for (const Expr& p : s.range("p", starts(i), starts(i + 1))) y(i) += x(p);
    }
  });
}

// One round of k-means: the sum of the points that are nearest to each centre.
Operator cluster_sums(const Sizes& size) {
  const Dim count = size("count", 20000), clusters = size("clusters", 32), width = size("width", 16);
  const Tensor points = input("points", f32, {count, width}),
               centres = input("centres", f32, {clusters, width});
  return with_output("cluster_sums", {points, centres}, f32, {clusters, width},
                     [&](Script& s, const Array& y) {
                       for (const Expr& n : s.range("n", count)) {
                         Var least = s.var("least", 1e30F), best = s.var("best", 0);
                         for (const Expr& c : s.range("c", clusters)) {
                           Var square = s.var("square", 0.0F);
                           for (const Expr& d : s.range("d", width))
                             square += (points(n, d) - centres(c, d)) * (points(n, d) - centres(c, d));
                           s.when(square < least, [&] {
                             least = square;
                             best = c;
                           });
                         }
                         for (const Expr& d : s.range("d", width)) y(best, d) += points(n, d);
                       }
                     });
}

// The likeliest path of a hidden Markov model.
Operator viterbi(const Sizes& size) {
  const Dim states = size("states", 96), length = size("length", 300);
  const Tensor moves = input("moves", f32, {states, states}),
               emissions = input("emissions", f32, {length, states});
  return with_output("viterbi", {moves, emissions}, i32, {length}, [&](Script& s, const Array& y) {
    const Array scores = s.scratch("scores", f32, {length + 1, states});
    const Array before = s.scratch("before", i32, {length, states});
    for (const Expr& t : s.range("t", length)) {
      for (const Expr& j : s.range("j", states)) {
        Var top = s.var("top", -1e30F), best = s.var("best", 0);
        for (const Expr& i : s.range("i", states)) {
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
    for (const Expr& t : s.range("back", length - 1, -1, -1)) {
      y(t) = state;
      state = before(t, state);
    }
  });
}

// Forty steps of the heat equation, between two buffers.
Operator diffusion(const Sizes& size) {
  const Dim height = size("height", 256), width = size("width", 320);
  const Tensor x = input("x", f32, {height, width});
  return with_output("diffusion", x, f32, x.shape(), [&](Script& s, const Array& y) {
    const Array next = s.scratch("next", f32, x.shape());
    for (const Expr& i : s.range("i", height)) {
      for (const Expr& j : s.range("j", width)) y(i, j) = x(i, j);
    }
    for ([[maybe_unused]] const Expr& t : s.range("t", 40)) {
      for (const Expr& i : s.range("i", 1, height - 1)) {
        for (const Expr& j : s.range("j", 1, width - 1))
          next(i, j) = (y(i - 1, j) + y(i + 1, j) + y(i, j - 1) + y(i, j + 1)) * 0.25F;
      }
      for (const Expr& i : s.range("i", 1, height - 1)) {
        for (const Expr& j : s.range("j", 1, width - 1)) y(i, j) = next(i, j);
      }
    }
  });
}

// A second-order recursive filter along each row.
Operator biquad(const Sizes& size) {
  const Dim channels = size("channels", 64), length = size("length", 8000);
  const Tensor x = input("x", f32, {channels, length});
  return with_output("biquad", x, f32, x.shape(), [&](Script& s, const Array& y) {
    for (const Expr& c : s.range("c", channels)) {
      Var first = s.var("first", 0.0F), second = s.var("second", 0.0F);
      for (const Expr& t : s.range("t", length)) {
        const Expr out = s.let("out", 0.2F * x(c, t) + first);
        first = 0.4F * x(c, t) + 0.6F * out + second;
        second = 0.2F * x(c, t) - 0.3F * out;
        y(c, t) = out;
      }
    }
  });
}

// Floyd and Warshall's method.
Operator shortest_paths(const Sizes& size) {
  const Dim nodes = size("nodes", 160);
  const Tensor x = input("x", f32, {nodes, nodes});
  return with_output("shortest_paths", x, f32, x.shape(), [&](Script& s, const Array& y) {
    for (const Expr& i : s.range("i", nodes)) {
      for (const Expr& j : s.range("j", nodes)) y(i, j) = x(i, j);
    }
    for (const Expr& k : s.range("k", nodes)) {
      for (const Expr& i : s.range("i", nodes)) {
        const Expr first_leg = y(i, k);
        for (const Expr& j : s.range("j", nodes)) y(i, j) = min(y(i, j), first_leg + y(k, j));
      }
    }
  });
}

}  // namespace

[[maybe_unused]] const bool is_registered = register_with_sizes({
    {"attention", attention},
    {"recurrence", recurrence},
    {"sparse_times_dense", sparse_times_dense},
    {"histogram", histogram},
    {"three_loops", three_loops},
    {"edit_distance", edit_distance},
    {"escape_time", escape_time},
    {"gravity", gravity},
    {"segment_sums", segment_sums},
    {"cluster_sums", cluster_sums},
    {"viterbi", viterbi},
    {"diffusion", diffusion},
    {"biquad", biquad},
    {"shortest_paths", shortest_paths},
});

}  // namespace weft::bench

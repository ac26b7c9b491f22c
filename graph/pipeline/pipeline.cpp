// Lists Weft's own passes in order, and chooses and runs the passes of any list.

#include "weft/graph/pipeline.h"

#include <algorithm>
#include <set>

#include "passes/passes.h"
#include "weft/graph/bodies.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/timing.h"

namespace weft {
namespace {

// How well a pass suits to provide what another needs, from worst to best.
enum class Standing : uint8_t { disabled, available, chosen };

bool is_vetoed(const Pass& pass, const Graph& graph, const std::vector<Instrument>& instruments) {
  bool vetoed = false;
  for (const Instrument& instrument : instruments) {
    if (instrument.before && !instrument.before(pass, graph)) vetoed = true;
  }
  if (vetoed && !pass.mandatory_because.empty()) {
    fail("pass '{}' cannot be vetoed: {}", pass.name, pass.mandatory_because);
  }
  return vetoed;
}

// Gives `change` each body, innermost first, and then the graph.
Graph throughout(const Graph& graph, const std::function<Graph(const Graph&)>& change) {
  if (std::ranges::all_of(graph.nodes(), [](const NodePtr& node) { return node->bodies.empty(); }))
    return change(graph);
  return change(rewrite(graph, [&](const NodePtr& node, const IsShared&) -> std::optional<Values> {
    return results_of(with_bodies(node, [&](const Graph& body) { return throughout(body, change); }));
  }));
}

Graph run_pass(const Pass& pass, const Graph& before, const PassContext& context) {
  std::optional<Graph> after;
  try {
    after = pass.run(before, context).with_requirements(before.requirements());
  } catch (const Error& error) {
    fail("pass '{}' failed: {}", pass.name, error.what());
  }
  try {
    verify(before, *after);
  } catch (const Error& error) {
    fail("pass '{}' broke the graph: {}", pass.name, error.what());
  }
  return *after;
}

}  // namespace

const Pipeline& Pipeline::builtin() {
  // Constant folding comes late, so that it also folds what earlier passes add. They do not need it,
  // since they treat any node that is known at load as a constant.
  static const Pipeline pipeline = [] {
    Pipeline all;
    all.passes_ = {
        {"infer_shapes",
         0,
         "Give operators with named sizes the constant extents of their inputs",
         infer_shapes,
         {},
         {"shapes"}},
        {"keep_direct", 0, "Rule out Winograd for the convolutions whose users would notice its rounding",
         keep_direct},
        {"simplify_inference", 1, "Turn batch norm into a scale and a shift, and remove dropout",
         simplify_inference},
        {"simplify_algebra", 1, "Remove operators that change nothing, and merge reshapes and transposes",
         simplify_algebra},
        {"use_integers",
         2,
         "Compute in integers what lies between a dequantize and a quantize",
         use_integers,
         {"shapes"},
         {"integers"}},
        {"keep_blocks", 1, "Decode weights that are quantized in blocks inside the kernels that read them",
         keep_blocks},
        {"find_norms_and_rotations", 2, "Make RMS norm and rotary embedding of their elementwise steps",
         find_norms_and_rotations},
        {"skip_roundings", 2, "Leave norms and products with half weights in f32, between a model's casts",
         skip_roundings},
        {"find_attention", 2, "Make attention of a product, a softmax and a product", find_attention},
        {"merge_projections", 2, "Make one product of those for queries, keys and values", merge_projections},
        {"read_heads_in_place", 2, "Fold the transposes, slices, repeats and scales around attention into it",
         read_heads_in_place},
        {"fold_padding", 2, "Move zero padding into the convolution that reads it", fold_padding},
        {"fold_scales", 3, "Move a scale for each channel into the weights before it", fold_scales},
        {"fold_gates", 3, "Move a gate for each channel from a large image to the 1x1 weights after it",
         fold_gates},
        {"use_reciprocals", 3, "Multiply where GELU divides by a constant inside erf", use_reciprocals},
        {"choose_layout",
         2,
         "Put channels last, and sink transposes and reshapes until they cancel",
         choose_layout,
         {"shapes"},
         {"layout"}},
        {"keep_halves", 1, "Widen weights of half precision inside the kernels that read them", keep_halves},
        {"fold_constants", 1, "Compute small values that depend on constants alone", fold_constants},
        {"merge_common", 1, "Compute common subexpressions once", merge_common},
        {"remove_dead_code", 1,
         "Drop the outputs that nothing reads, with the work and inputs that only they need",
         remove_dead_code},
        {"fuse",
         2,
         "Join each anchor with its elementwise epilogue, and chains of other operators",
         fuse,
         {"shapes"},
         {"fused"}},
        {"fuse_depthwise", 3,
         "Join a 1x1 convolution with the depthwise one after it, where the image between them is large",
         fuse_depthwise},
    };
    return all;
  }();
  return pipeline;
}

size_t Pipeline::position(const std::string& name) const {
  std::vector<std::string> names;
  for (const Pass& pass : passes_) {
    if (pass.name == name) return names.size();
    names.push_back(pass.name);
  }
  fail("there is no pass '{}'.{} The passes are {}.", name, suggestion(name, names), quoted_list(names));
}

Pipeline Pipeline::inserted(size_t at, Pass pass) const {
  if (pass.name.empty() || !pass.run) fail("a pass needs a name and a function to run");
  if (contains(passes_, pass.name, &Pass::name)) fail("there is already a pass '{}'", pass.name);
  Pipeline result = *this;
  result.passes_.insert(result.passes_.begin() + static_cast<ptrdiff_t>(at), std::move(pass));
  return result;
}

Pipeline Pipeline::with(Pass pass) const { return inserted(passes_.size(), std::move(pass)); }

Pipeline Pipeline::with_before(const std::string& name, Pass pass) const {
  return inserted(position(name), std::move(pass));
}

Pipeline Pipeline::with_after(const std::string& name, Pass pass) const {
  return inserted(position(name) + 1, std::move(pass));
}

Pipeline Pipeline::through(const std::string& name) const {
  Pipeline result = *this;
  result.passes_.resize(position(name) + 1);
  return result;
}

Pipeline Pipeline::select(const PassOptions& options) const {
  if (options.level < 0 || options.level > highest_level) {
    fail("the optimization level must be from 0 to {}, not {}", highest_level, options.level);
  }
  std::vector<bool> chosen;
  for (const Pass& pass : passes_)
    chosen.push_back(pass.level <= options.level || !pass.mandatory_because.empty());
  for (const std::string& name : options.required) chosen[position(name)] = true;
  for (const std::string& name : options.disabled) {
    const Pass& pass = passes_[position(name)];
    if (!pass.mandatory_because.empty())
      fail("pass '{}' cannot be disabled: {}", name, pass.mandatory_because);
    if (contains(options.required, name)) fail("pass '{}' is both disabled and required", name);
    chosen[position(name)] = false;
  }

  // From the end, so that a provider that gets chosen has its own needs met in turn.
  for (size_t i = passes_.size(); i-- > 0;) {
    if (!chosen[i]) continue;
    for (const std::string& need : passes_[i].needs) {
      std::optional<size_t> provider;
      const auto standing = [&](size_t k) {
        if (chosen[k]) return Standing::chosen;
        return contains(options.disabled, passes_[k].name) ? Standing::disabled : Standing::available;
      };
      for (size_t k = 0; k < i; ++k) {
        if (contains(passes_[k].provides, need) && (!provider || standing(k) > standing(*provider)))
          provider = k;
      }
      if (!provider) fail("pass '{}' needs '{}', which no pass before it provides", passes_[i].name, need);
      if (standing(*provider) == Standing::disabled) {
        fail("pass '{}' cannot be disabled while '{}' runs, which needs the '{}' that it provides",
             passes_[*provider].name, passes_[i].name, need);
      }
      chosen[*provider] = true;
    }
  }

  Pipeline result;
  for (size_t i = 0; i < passes_.size(); ++i) {
    if (chosen[i]) result.passes_.push_back(passes_[i]);
  }
  return result;
}

Graph Pipeline::run(const Graph& graph, const PassContext& context,
                    const std::vector<Instrument>& instruments) const {
  // A pass may drop a node, or merge it with others, but what it asked of the sizes still has to hold.
  Graph current =
      throughout(graph, [](const Graph& each) { return each.with_requirements(all_requirements(each)); });
  std::set<std::string> provided;
  for (const Pass& pass : passes_) {
    if (is_vetoed(pass, current, instruments)) continue;
    for (const std::string& need : pass.needs) {
      if (!provided.contains(need)) fail("pass '{}' needs '{}', which no pass has provided", pass.name, need);
    }
    const Graph before = current;
    const Stopwatch watch;
    current = throughout(before, [&](const Graph& each) { return run_pass(pass, each, context); });
    const double took = watch.seconds();
    provided.insert(pass.provides.begin(), pass.provides.end());
    for (const Instrument& instrument : instruments) {
      if (instrument.after) instrument.after(pass, before, current, took);
    }
  }
  return current;
}

}  // namespace weft

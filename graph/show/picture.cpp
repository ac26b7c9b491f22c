// Lays out a run's calls as a column of boxes with edges, in SVG.

#include "show/picture.h"

#include <algorithm>
#include <map>
#include <set>

#include "show/quoting.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

constexpr size_t box_width = 250, box_height = 36, row_height = 52, lane_width = 12, margin = 8;
constexpr size_t title_baseline = 15, detail_baseline = 29;  // From the top of a box.
constexpr size_t kernel_corner_radius = 5, tensor_corner_radius = box_height / 2;
constexpr size_t most_letters = 34;

struct Box {
  std::string title, detail, tip;
  std::optional<size_t> kernel = {};
  std::set<size_t> sources = {};
};

bool is_utf8_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

std::string shortened(const std::string& text) {
  if (text.size() <= most_letters) return text;
  size_t end = most_letters - 1;
  while (end > 0 && is_utf8_continuation(text[end])) --end;
  return text.substr(0, end) + "…";
}

// A call reads what was last written at each of its places.
std::vector<Box> boxes_of(const Program& program) {
  std::vector<Box> boxes;
  std::map<std::pair<Place::Space, size_t>, size_t> writers;
  for (const ProgramInput& input : program.inputs) {
    writers[{Place::Space::input, boxes.size()}] = boxes.size();
    boxes.push_back({input.name, to_string(input.type), input.name});
  }
  const auto pass_on = [&](const Place& from, const Place& to) {
    if (const auto found = writers.find({from.space, from.position}); found != writers.end())
      writers[{to.space, to.position}] = found->second;
  };
  for (const Step& each : program.steps) {
    if (const auto* copy = std::get_if<step::Copy>(&each)) pass_on(copy->from, copy->to);
    if (const auto* swap = std::get_if<step::Swap>(&each)) pass_on(swap->a, swap->b);
    if (const auto* jump = std::get_if<step::Jump>(&each)) {
      const bool goes_back = &program.steps.front() + jump->target < &each;
      const char* const always = goes_back ? "repeat" : "otherwise";
      boxes.push_back(
          {jump->unless->op == Op::constant ? always : "if its condition holds", jump->name, jump->name});
    }
    const auto* call = std::get_if<step::Call>(&each);
    if (call == nullptr) continue;
    const ProgramKernel& kernel = program.kernels[call->kernel];
    Box box{kernel.name, call->signature.substr(call->signature.rfind("-> ") + 3), call->name, call->kernel};
    for (size_t i = 0; i < call->buffers.size(); ++i) {
      const std::pair place = {call->buffers[i].space, call->buffers[i].position};
      if (i >= kernel.loops.op.inputs().size()) {
        writers[place] = boxes.size();
      } else if (writers.contains(place)) {
        box.sources.insert(writers[place]);
      }
    }
    boxes.push_back(std::move(box));
  }
  for (const ProgramOutput& output : program.outputs) {
    Box& box = boxes.emplace_back(Box{output.name, to_string(output.type), output.name});
    const auto writer = writers.find({output.place.space, output.place.position});
    if (writer != writers.end()) box.sources.insert(writer->second);
  }
  return boxes;
}

std::string draw_box(const Box& box, size_t row) {
  const size_t top = margin + row * row_height;
  const size_t middle = margin + box_width / 2;
  const std::string shape = fmt::format(
      R"(<title>{}</title><rect x="{}" y="{}" width="{}" height="{}" rx="{}"/>)"
      R"(<text x="{}" y="{}">{}</text><text class="detail" x="{}" y="{}">{}</text>)",
      html_escaped(box.tip), margin, top, box_width, box_height,
      box.kernel ? kernel_corner_radius : tensor_corner_radius, middle, top + title_baseline,
      html_escaped(shortened(box.title)), middle, top + detail_baseline, html_escaped(shortened(box.detail)));
  return box.kernel ? fmt::format("<a href=\"#k{}\">{}</a>\n", *box.kernel, shape) : "<g>" + shape + "</g>\n";
}

}  // namespace

// One column, in the order of the run. An edge that skips boxes goes round them, in the first free lane.
std::string draw_calls(const Program& program) {
  const std::vector<Box> boxes = boxes_of(program);
  std::vector<size_t> lane_ends;
  std::string body;
  for (size_t row = 0; row < boxes.size(); ++row) {
    body += draw_box(boxes[row], row);
    for (const size_t source : boxes[row].sources) {
      const size_t from = margin + source * row_height;
      const size_t to = margin + row * row_height;
      if (source + 1 == row) {
        body += fmt::format("<path d=\"M{} {}V{}\"/>\n", margin + box_width / 2, from + box_height, to);
        continue;
      }
      const auto lane = static_cast<size_t>(
          std::ranges::find_if(lane_ends, [&](size_t end) { return end <= source; }) - lane_ends.begin());
      lane_ends.resize(std::max(lane_ends.size(), lane + 1));
      lane_ends[lane] = row;
      const size_t side = margin + box_width;
      body += fmt::format("<path d=\"M{} {}H{}V{}H{}\"/>\n", side, from + 2 * box_height / 3,
                          side + (lane + 2) * lane_width, to + box_height / 3, side);
    }
  }
  return fmt::format(
      R"(<svg width="{}" height="{}" role="img" aria-label="The calls of one run">)"
      R"(<marker id="head" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">)"
      R"(<polygon points="0,0 8,4 0,8"/></marker>{}</svg>)",
      2 * margin + box_width + (lane_ends.size() + 1) * lane_width, 2 * margin + boxes.size() * row_height,
      body);
}

}  // namespace weft

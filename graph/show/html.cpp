// Writes the page that shows a program's calls beside each kernel at every level.

#include "execution/parallel.h"
#include "show/kernel_text.h"
#include "show/picture.h"
#include "show/quoting.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

constexpr const char* style = R"(
:root { color-scheme: light dark; --line: #8890a0; --tint: #6080c020; --accent: #3b6fd4; }
body { margin: 0; font: 14px/1.4 system-ui, sans-serif; display: flex; height: 100vh; }
nav { flex: none; max-width: 40vw; overflow: auto; padding: 8px; border-right: 1px solid var(--line); }
main { flex: 1; min-width: 0; overflow-y: auto; padding: 0 16px; }
h1 { font-size: 20px; overflow-wrap: anywhere; }
h2 { font-size: 16px; margin: 0; padding-top: 16px; }
h3 { font-size: 13px; margin: 0 0 4px; }
section:target h2 { color: var(--accent); }
ul { margin: 4px 0 8px; padding-left: 18px; max-height: 6em; overflow: auto; }
.views { display: grid; grid-template-columns: repeat(auto-fit, minmax(240px, 1fr)); gap: 8px; }
.views div { min-width: 0; }
.views div:nth-child(-n + 2) pre { white-space: pre-wrap; }
pre { margin: 0; padding: 6px; height: 60vh; overflow: auto; font-size: 11px; background: var(--tint); }
section { content-visibility: auto; contain-intrinsic-size: auto 75vh; }
rect { fill: var(--tint); stroke: var(--line); }
a:hover rect, a:focus rect { stroke: var(--accent); stroke-width: 2; }
text { fill: CanvasText; font-size: 12px; text-anchor: middle; }
text.detail { font-size: 10px; opacity: 0.7; }
path { fill: none; stroke: var(--line); marker-end: url(#head); }
polygon { fill: var(--line); }
)";

std::string section(const Program& program, size_t kernel, const std::vector<const step::Call*>& calls) {
  std::string text =
      fmt::format("<section id=\"k{}\"><h2>{}</h2><ul>", kernel, html_escaped(program.kernels[kernel].name));
  for (const step::Call* call : calls) {
    text +=
        fmt::format("<li>{}: <code>{}</code></li>", html_escaped(call->name), html_escaped(call->signature));
  }
  text += "</ul><div class=\"views\">";
  for (const auto& [heading, view] : {std::pair{"Definition", KernelView::definition},
                                      {"Schedule", KernelView::schedule},
                                      {"Loops", KernelView::loops},
                                      {"Assembly", KernelView::assembly}}) {
    text += fmt::format("<div><h3>{}</h3><pre>{}</pre></div>", heading,
                        html_escaped(kernel_text(program, kernel, view)));
  }
  return text + "</div></section>\n";
}

}  // namespace

std::string to_html(const Program& program, const std::string& title) {
  const auto calls = calls_by_kernel(program);
  std::vector<std::string> sections(program.kernels.size());
  for_each_in_parallel(sections.size(), [&](size_t i) { sections[i] = section(program, i, calls[i]); });
  std::string page = fmt::format(
      "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>{0}</title><style>{1}</style>\n"
      "<body><nav>{2}</nav><main><h1>{0}</h1><p>{3} kernels for {4}; {5} bytes of activations.</p>\n",
      html_escaped(title), style, draw_calls(program), program.kernels.size(), program.target.name(),
      program.arena_bytes);
  for (const std::string& each : sections) page += each;
  return page + "</main></body></html>\n";
}

}  // namespace weft

#pragma once
// Runs the weft command as a user does.

#include <fmt/core.h>
#include <sys/wait.h>

#include "support/checks.h"
#include "support/temporary_folder.h"
#include "weft/runtime/files.h"

namespace weft::test {

using Words = std::vector<std::string>;

class Command : public testing::Test {
 protected:
  /// Runs in a folder of its own, and gives the exit status.
  int weft(const Words& words) {
    std::string line =
        fmt::format("cd '{0}' && XDG_CACHE_HOME='{0}' '{1}'", folder_.path().string(), WEFT_COMMAND);
    for (const std::string& word : words) line += " '" + word + "'";
    const int status = std::system((line + " >out.txt 2>err.txt").c_str());
    out_ = read_file(folder_ / "out.txt");
    err_ = read_file(folder_ / "err.txt");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  /// What it says when it exits with `status`, which leaves the standard output empty.
  std::string complaint(int status, const Words& words) {
    EXPECT_EQ(weft(words), status) << err_;
    EXPECT_EQ(out_, "");
    return err_;
  }

  static std::string test_folder(const std::string& name) {
    return std::filesystem::absolute("models/" + name);
  }
  static std::string model(const std::string& name) { return test_folder(name) + "/model.onnx"; }

  const TemporaryFolder folder_;
  const std::string adder_ = model("external_data");
  std::string out_, err_;
};

}  // namespace weft::test

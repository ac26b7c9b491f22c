// Buffers, file access, .npy files and the comparison of results.

#include <sys/resource.h>

#include <csignal>

#include "support/checks.h"
#include "support/temporary_folder.h"
#include "weft/runtime/difference.h"
#include "weft/runtime/files.h"
#include "weft/runtime/npy.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

TEST(Buffer, StartsAsAlignedZeros) {
  const Buffer small(i16, {3, 5});
  EXPECT_EQ(small.to_vector<int16_t>(), std::vector<int16_t>(15));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(small.data()) % 64, 0U);
  const Buffer large(u8, {(2 << 20) + 1});
  EXPECT_EQ(large.values<uint8_t>().back(), 0);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(large.data()) % (2 << 20), 0U);
  EXPECT_EQ(to_string(Buffer().type()), "f32[0]");
  EXPECT_EQ(Buffer(f64, {}).bytes(), 8U);
}

TEST(Buffer, ReshapingSharesAndCloningCopies) {
  const Buffer buffer = Buffer::of<int32_t>({4}, {1, 2, 3, 4});
  const Buffer clone = buffer.clone();
  buffer.reshaped({2, 2}).values<int32_t>()[0] = 9;
  EXPECT_EQ(buffer.to_vector<int32_t>(), (std::vector{9, 2, 3, 4}));
  EXPECT_EQ(clone.to_vector<int32_t>(), (std::vector{1, 2, 3, 4}));
}

TEST(Buffer, CountsBytesIn64Bits) {
  EXPECT_EQ((TensorType{f32, {32768, 16384}}.bytes()), 2147483648U);
  EXPECT_EQ(element_count({max_elements, 0}), 0);
  EXPECT_THAT(refusal([] { return element_count({65536, 32768}); }), says("[65536, 32768]", "too large"));
  EXPECT_THAT(refusal([] { return element_count({4, int64_t{1} << 62}); }), says("too large"));
}

TEST(Buffer, RefusesMisuse) {
  const Buffer buffer(f32, {2, 3});
  EXPECT_THAT(refusal([] { return Buffer(f32, {0, -1}); }), says("[0, -1]", "negative"));
  EXPECT_THAT(refusal([&] { return buffer.values<bool>(); }), says("f32[2, 3]", "as bool"));
  EXPECT_THAT(refusal([&] { return buffer.reshaped({5}); }), says("f32[2, 3]", "[5]"));
  EXPECT_THAT(refusal([] { return Buffer::of<float>({2}, {1}); }), says("holds 2", "1 were given"));
  EXPECT_THAT(refusal([] { return Buffer::borrow({f32, {1}}, nullptr); }), says("null"));
  EXPECT_THAT(refusal([&] { return Buffer::borrow({f32, {1}}, static_cast<char*>(buffer.data()) + 1); }),
              says("aligned to 4"));
}

TEST(Files, RefusalsNameTheFileAndTheCause) {
  const TemporaryFolder folder;
  EXPECT_THAT(refusal([&] { return read_file(folder / "gone"); }), says("gone", "No such file"));
  EXPECT_THAT(refusal([&] { return read_file(folder.path()); }), says("Is a directory"));
  EXPECT_THAT(refusal([&] { write_file(folder / "gone/x", ""); }), says("gone/x", "No such file"));
  fs::create_directory(folder / "sub");
  EXPECT_THAT(refusal([&] { write_file(folder / "sub", ""); }), says("sub", "Is a directory"));
}

TEST(Files, ReplacingKeepsLinksAndPermissions) {
  const TemporaryFolder folder;
  write_file(folder / "file", "old");
  fs::permissions(folder / "file", fs::perms::owner_all);
  fs::create_symlink("file", folder / "link");
  const std::string bytes = "new\0\r\n"s + std::string(200000, 'x');
  write_file(folder / "link", bytes);
  EXPECT_EQ(read_file(folder / "file"), bytes);
  EXPECT_EQ(fs::status(folder / "file").permissions(), fs::perms::owner_all);
}

TEST(Files, AFailedWriteLeavesTheOldFileAndNoOther) {
  const TemporaryFolder folder;
  write_file(folder / "file", "old");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{100, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const std::string message = refusal([&] { write_file(folder / "file", std::string(200, 'x')); });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(message, says("file", "too large"));
  EXPECT_EQ(read_file(folder / "file"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

std::string npy(const std::string& type, const std::string& order, const std::string& shape,
                const std::string& data, char version = 1) {
  const std::string header =
      "{'descr': " + type + ", 'fortran_order': " + order + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) +
         std::string(version == 1 ? 1 : 3, '\0') + header + data;
}

Buffer load_bytes(const std::string& bytes) {
  const TemporaryFolder folder;
  write_file(folder / "a.npy", bytes);
  return load_npy(folder / "a.npy");
}

TEST(Npy, WritesTheBytesThatNumPyDoes) {
  const TemporaryFolder folder;
  save_npy(folder / "a.npy", Buffer::of<int16_t>({2}, {1, 258}));
  EXPECT_EQ(read_file(folder / "a.npy"),
            "\x93NUMPY\1\0v\0{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }"s +
                std::string(60, ' ') + "\n\1\0\2\1"s);
}

TEST(Npy, KeepsEveryTypeAndShape) {
  const TemporaryFolder folder;
  for (const DType type : all_dtypes) {
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0}, Shape{2, 3, 4}}) {
      const Buffer buffer = random_buffer({type, shape});
      save_npy(folder / "a.npy", buffer);
      EXPECT_TRUE(agrees(load_npy(folder / "a.npy"), buffer, 0));
    }
  }
}

TEST(Npy, ReadsEveryVersionAndOrder) {
  for (const char version : {1, 2, 3}) {
    EXPECT_TRUE(agrees(load_bytes(npy("'>i2'", "True", "(2, 3)", "\0\1\0\4\0\2\0\5\0\3\1\0"s, version)),
                       Buffer::of<int16_t>({2, 3}, {1, 2, 3, 4, 5, 256})));
  }
  EXPECT_TRUE(
      agrees(load_bytes(npy("'|u1'", "True", "(2L, 3L, 2L)", "agciekbhdjfl")),
             Buffer::of<uint8_t>({2, 3, 2}, {97, 98, 99, 100, 101, 102, 103, 104, 105, 106, 107, 108})));
  EXPECT_EQ(*static_cast<char*>(load_bytes(npy("'|b1'", "False", "()", "\xff")).data()), 1);
}

TEST(Npy, RefusalsNameTheFileAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "empty"},
      {"1,2,3\n", "not a NumPy array file"},
      {"PK\3\4", ".npz"},
      {npy("'<f4'", "False", "()", "abcd", 4), "version is 4"},
      {npy("'<c8'", "False", "()", "abcdefgh"), "'<c8'"},
      {npy("'|O'", "False", "()", ""), "'|O'"},
      {npy("[('a', '<f4')]", "False", "()", "abcd"), "records"},
      {npy("'<f4'", "False", "(2,)", "abcd"), "cut short: f32[2] takes 8 bytes, but 4"},
      {npy("'<f4'", "False", "()", "abcde"), "more than one array"},
      {npy("'<f4'", "False", "(x,)", ""), "damaged shape"},
      {npy("'<f4'", "False", "(-1,)", ""), "negative"},
      {npy("'<f4'", "False", "(99999999999, 99999999999)", ""), "too large"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(refusal([&] { return load_bytes(each.first); }), says("a.npy", each.second));
  }
  const std::string whole = npy("'<f4'", "False", "(1,)", "abcd");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(refusal([&] { return load_bytes(whole.substr(0, size)); }), says("a.npy"));
  }
}

TEST(Difference, AMaskDoesNotSetTheTolerance) {
  const auto compared = [](const std::vector<float>& actual, const std::vector<float>& expected) {
    const Shape shape = {std::ssize(actual)};
    return difference(Buffer::of(shape, actual), Buffer::of(shape, expected),
                      {.relative = 1e-3, .of_largest = 1e-5})
        .value_or("equal");
  };
  EXPECT_EQ(compared({-3.4e38F, 100, 200}, {-3.4e38F, 1, 2}),
            "element 2 is 200, not 2. 2 of 3 elements miss, and the worst error is 198; an absolute "
            "tolerance of 2e+02 would pass");
  EXPECT_THAT(compared({-1e4, -1e4, -1e4, 1.05}, {-1e4, -1e4, -1e4, 1}), says("element 3"));
  EXPECT_THAT(compared({-1e9, 5}, {-1e9, 0}), says("element 1"));
  EXPECT_THAT(compared({1, NAN}, {1, 2}), says("no tolerance would pass"));
  EXPECT_EQ(compared({3e-5, 5, 7}, {1e-9, 5, 7}), "equal");
}

}  // namespace
}  // namespace weft::test

#include "image_file.h"

#include <libexif/exif-data.h>
#include <stb_image.h>

#include <algorithm>

#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"

namespace weft::cli {
namespace {

// stb may make up what a file lacks, so this notes whether it asks for more than there is.
struct Source {
  std::string_view rest;
  bool ran_dry = false;

  static Source& of(void* self) { return *static_cast<Source*>(self); }
  static void skip(void* self, int count) {
    of(self).rest.remove_prefix(std::min<size_t>(count, of(self).rest.size()));
  }
  static int is_at_end(void* self) { return of(self).rest.empty() ? 1 : 0; }
  static int read(void* self, char* data, int most) {
    of(self).ran_dry |= most > 0 && of(self).rest.empty();
    const auto count = static_cast<int>(of(self).rest.copy(data, most));
    skip(self, count);
    return count;
  }
};

// Cameras store pixels as the sensor saw them, and say in this tag, from 1 to 8, how to turn them.
int exif_orientation(std::string_view file) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(file.data()), file.size()),
      exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

Buffer upright(const Buffer& pixels, int orientation) {
  if (orientation < 2 || orientation > 8) return pixels;
  const bool transposes = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const int64_t height = pixels.shape()[0];
  const int64_t width = pixels.shape()[1];
  const int64_t channels = pixels.shape()[2];
  Buffer result(u8, transposes ? Shape{width, height, channels} : pixels.shape());
  const uint8_t* const source = pixels.values<uint8_t>().data();
  uint8_t* const target = result.values<uint8_t>().data();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const int64_t from = (from_bottom ? height - 1 - y : y) * width + (from_right ? width - 1 - x : x);
      const int64_t to = transposes ? x * height + y : y * width + x;
      std::copy_n(source + from * channels, channels, target + to * channels);
    }
  }
  return result;
}

}  // namespace

Buffer read_pixels(const std::filesystem::path& path, int64_t channels) {
  const std::string bytes = read_file(path);
  // stb reads other formats too, but misreads some of their forms, such as a PGM of 16 bits.
  if (!bytes.starts_with("\x89PNG") && !bytes.starts_with("\xff\xd8"))
    fail("'{}' is not a .npy or .pb file, nor an image in PNG or JPEG; save it as one of those",
         path.string());
  const stbi_io_callbacks callbacks = {Source::read, Source::skip, Source::is_at_end};
  Source source{bytes};
  int width = 0;
  int height = 0;
  const std::shared_ptr<stbi_uc> data(
      stbi_load_from_callbacks(&callbacks, &source, &width, &height, nullptr, static_cast<int>(channels)),
      stbi_image_free);
  if (!data || source.ran_dry) {
    fail("'{}' is damaged, or an image that cannot be read: {}", path.string(),
         source.ran_dry ? "it is cut short" : stbi_failure_reason());
  }
  return upright(Buffer::borrow({u8, {height, width, channels}}, data.get(), data), exif_orientation(bytes));
}

}  // namespace weft::cli

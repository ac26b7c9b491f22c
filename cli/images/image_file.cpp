// Decodes PNG with libspng and JPEG with stb, and applies the EXIF orientation.

#include "images/image_file.h"

#include <libexif/exif-data.h>
#include <libexif/exif-loader.h>
#include <spng.h>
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

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// Cameras store pixels as the sensor saw them, and say in this tag, from 1 to 8, how to turn them.
int orientation_in(ExifData* data) {
  const Owned<ExifData> exif(data, exif_data_unref);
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
  Buffer result(u16, transposes ? Shape{width, height, channels} : pixels.shape());
  const uint16_t* const source = pixels.values<uint16_t>().data();
  uint16_t* const target = result.values<uint16_t>().data();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const int64_t from = (from_bottom ? height - 1 - y : y) * width + (from_right ? width - 1 - x : x);
      const int64_t to = transposes ? x * height + y : y * width + x;
      std::copy_n(source + from * channels, channels, target + to * channels);
    }
  }
  return result;
}

Image decode_jpeg(std::string& bytes) {
  const stbi_io_callbacks callbacks = {Source::read, Source::skip, Source::is_at_end};
  Source source{bytes};
  int width = 0;
  int height = 0;
  const std::shared_ptr<stbi_uc> rgba(
      stbi_load_from_callbacks(&callbacks, &source, &width, &height, nullptr, STBI_rgb_alpha),
      stbi_image_free);
  if (source.ran_dry) fail("it is cut short");
  if (!rgba) fail("{}", stbi_failure_reason());

  const Buffer pixels(u16, {height, width, 4});
  std::copy_n(rgba.get(), pixels.size(), pixels.values<uint16_t>().begin());

  const Owned<ExifLoader> loader(exif_loader_new(), exif_loader_unref);
  exif_loader_write(loader.get(), reinterpret_cast<unsigned char*>(bytes.data()), bytes.size());
  return {upright(pixels, orientation_in(exif_loader_get_data(loader.get())))};
}

Image decode_png(const std::string& bytes) {
  const auto require = [](int status) {
    if (status != SPNG_OK) fail("{}", spng_strerror(status));
  };
  const Owned<spng_ctx> png(spng_ctx_new(0), spng_ctx_free);
  spng_ihdr header{};
  require(spng_set_png_buffer(png.get(), bytes.data(), bytes.size()));
  require(spng_get_ihdr(png.get(), &header));
  Image image{Buffer(u16, {header.height, header.width, 4}), UINT16_MAX};
  require(spng_decode_image(png.get(), image.pixels.data(), image.pixels.bytes(), SPNG_FMT_RGBA16,
                            SPNG_DECODE_TRNS));
  if (header.bit_depth < 16) {
    for (uint16_t& value : image.pixels.values<uint16_t>()) value >>= 8;
    image.white = UINT8_MAX;
  }

  // The chunk may follow the pixels. libexif wants it with the prefix that it has in a JPEG.
  spng_exif chunk{};
  spng_decode_chunks(png.get());
  if (spng_get_exif(png.get(), &chunk) != SPNG_OK) return image;
  const std::string exif = std::string("Exif\0\0", 6).append(chunk.data, chunk.length);
  image.pixels =
      upright(image.pixels, orientation_in(exif_data_new_from_data(
                                reinterpret_cast<const unsigned char*>(exif.data()), exif.size())));
  return image;
}

}  // namespace

Image read_image(const std::filesystem::path& path) {
  std::string bytes = read_file(path);
  const bool is_png = bytes.starts_with("\x89PNG");
  if (!is_png && !bytes.starts_with("\xff\xd8"))
    fail("'{}' is not a .npy or .pb file, nor an image in PNG or JPEG; save it as one of those",
         path.string());
  try {
    return is_png ? decode_png(bytes) : decode_jpeg(bytes);
  } catch (const Error& error) {
    fail("'{}' is damaged, or an image that cannot be read: {}", path.string(), error.what());
  }
}

}  // namespace weft::cli

// Parses a model as it is read, so that its weights are in memory only once.

#include "reader/parsing.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>
#include <weft_onnx.pb.h>

#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"
#include "weft/runtime/limits.h"

namespace weft {
namespace {

namespace pb = weft_onnx;
namespace io = google::protobuf::io;
using google::protobuf::internal::WireFormatLite;

constexpr int piece_bytes = 1 << 20;

// What to say of a file that is not a model.
const char* diagnosis(std::string_view bytes) {
  constexpr size_t safetensors_header = 8;
  const auto has = [&](std::string_view text) { return bytes.find(text) != std::string_view::npos; };
  const bool is_zip = bytes.starts_with("PK\x03\x04");
  const bool is_hdf5 = bytes.starts_with("\x89HDF");
  const bool is_pickle = bytes.starts_with("\x80\x02");
  if (bytes.empty()) return "is empty";
  if (is_hdf5 || (is_zip && has("model.weights.h5"))) {
    return "is a Keras model, not ONNX; "
           "load it in Keras and call model.export(\"model.onnx\", format=\"onnx\")";
  }
  if (is_pickle || (is_zip && has("data.pkl"))) {
    return "is a PyTorch file, not ONNX; "
           "load it in PyTorch and call torch.onnx.export(model, inputs, \"model.onnx\")";
  }
  if (is_zip) return "is a zip archive, not an ONNX model";
  if (bytes.size() > safetensors_header && bytes[safetensors_header] == '{' && has("data_offsets")) {
    return "holds safetensors weights, but no graph; "
           "load them into their model and export that with torch.onnx.export";
  }
  return "is not an ONNX model, or is cut short";
}

void require_below_limit(size_t bytes, const ModelFiles& files) {
  if (bytes >= INT32_MAX)
    fail("'{}' is over 2 GB, which ONNX allows only with external data", files.model().string());
}

class Pieces : public io::CopyingInputStream {
 public:
  Pieces(ModelFiles& files, const std::filesystem::path& path) : files_(files), file_(path) {}

  int Read(void* buffer, int size) override {
    const std::string_view piece = file_.read({static_cast<char*>(buffer), static_cast<size_t>(size)});
    files_.require_unchanged(fmt::format("model at {}", position_), piece);
    if (position_ == 0) what_else_ = diagnosis(piece);
    require_below_limit(position_ += piece.size(), files_);
    return static_cast<int>(piece.size());
  }

  [[nodiscard]] const char* what_else() const { return what_else_; }

 private:
  ModelFiles& files_;
  FileReader file_;
  size_t position_ = 0;
  const char* what_else_ = "";
};

// Parses `message`, but leaves its field `number` to `read_field`, which finds the input limited to that
// field.
bool parse_around(io::CodedInputStream& input, google::protobuf::MessageLite& message, int number,
                  const std::function<bool()>& read_field) {
  std::string others;
  {
    io::StringOutputStream sink(&others);
    io::CodedOutputStream output(&sink);
    while (const uint32_t tag = input.ReadTag()) {
      if (tag != WireFormatLite::MakeTag(number, WireFormatLite::WIRETYPE_LENGTH_DELIMITED)) {
        if (!WireFormatLite::SkipField(&input, tag, &output)) return false;
        continue;
      }
      int bytes = 0;
      if (!input.ReadVarintSizeAsInt(&bytes)) return false;
      const io::CodedInputStream::Limit outer = input.PushLimit(bytes);
      if (input.BytesUntilLimit() != bytes || !read_field() || input.BytesUntilLimit() != 0) return false;
      input.PopLimit(outer);
    }
  }
  io::CodedInputStream rest(reinterpret_cast<const uint8_t*>(others.data()), static_cast<int>(others.size()));
  // A subgraph nests only three messages. Allowing more lets the reader refuse first, with a clear reason.
  constexpr int messages_per_subgraph = 16;
  rest.SetRecursionLimit(messages_per_subgraph * max_nesting);
  return input.ConsumedEntireMessage() && message.MergeFromCodedStream(&rest) && rest.ConsumedEntireMessage();
}

}  // namespace

// Protobuf's own parser would grow the string of a large tensor by doubling it.
pb::ModelProto parse_model(ModelFiles& files) {
  const std::filesystem::path path = files.path_of("model", [&] { return files.model(); });
  Pieces pieces(files, path);
  io::CopyingInputStreamAdaptor source(&pieces, piece_bytes);
  io::CodedInputStream input(&source);
  std::error_code unknown_size;
  if (const size_t size = file_size(path, unknown_size); !unknown_size) {
    require_below_limit(size, files);
    // Then a damaged length reserves no memory.
    input.SetTotalBytesLimit(static_cast<int>(size + 1));
  }
  pb::ModelProto model;
  const auto read_initializer = [&] {
    pb::TensorProto& tensor = *model.mutable_graph()->add_initializer();
    return parse_around(input, tensor, pb::TensorProto::kRawDataFieldNumber,
                        [&] { return input.ReadString(tensor.mutable_raw_data(), input.BytesUntilLimit()); });
  };
  const auto read_graph = [&] {
    return parse_around(input, *model.mutable_graph(), pb::GraphProto::kInitializerFieldNumber,
                        read_initializer);
  };
  if (!parse_around(input, model, pb::ModelProto::kGraphFieldNumber, read_graph) || !model.has_graph() ||
      model.opset_import().empty()) {
    fail("'{}' {}", files.model().string(), pieces.what_else());
  }
  return model;
}

}  // namespace weft

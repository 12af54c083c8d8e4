#include "ppcore/detector.h"

#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <cstring>
#include <set>
#include <stdexcept>

#include "processing.h"

namespace ppcore {
namespace {

constexpr int kFormatVersion = 1;

Ort::Env quiet_environment() {
#ifndef _WIN32
  setenv("ORT_DISABLE_TELEMETRY", "1", /*overwrite=*/0);
#endif
  Ort::Env environment(ORT_LOGGING_LEVEL_ERROR, "ppcore");
  environment.DisableTelemetryEvents();
  return environment;
}

// Runs `work`, and names the file in any error.
template <typename Work>
void reading(const std::filesystem::path& file, Work work) {
  try {
    if (!std::filesystem::is_regular_file(file)) throw std::runtime_error("is missing. Name a whole bundle");
    work(file);
  } catch (const std::exception& error) {
    throw std::runtime_error(file.string() + ": " + error.what());
  }
}

// [3, height, width] floats.
std::vector<float> channels_first(cv::Mat image) {
  image.convertTo(image, CV_32F);
  std::vector<float> values(3 * image.total());
  std::vector<cv::Mat> planes;
  for (int channel = 0; channel < 3; ++channel) {
    planes.emplace_back(image.size(), CV_32F, values.data() + channel * image.total());
  }
  cv::split(image, planes);
  return values;
}

Ort::Value tensor(std::vector<float>& values, const std::vector<int64_t>& shape) {
  const auto host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor<float>(host, values.data(), values.size(), shape.data(), shape.size());
}

Tensor view(const Ort::Value& output) {
  return {output.GetTensorData<float>(), output.GetTensorTypeAndShapeInfo().GetShape()};
}

}  // namespace

struct Detector::Parts {
  void describe(const YAML::Node& description) {
    const int version = description["format_version"].as<int>(0);
    if (version == 0) throw std::runtime_error("has no format_version. Make the bundle with `ppcore export`");
    if (version > kFormatVersion) throw std::runtime_error("was written by a newer ppcore. Build its deploy/cpp");
    const YAML::Node processor = description["processor"];
    if (const auto name = processor["name"].as<std::string>(); name != "DetectionProcessor") {
      const std::string kind = name == "ImageClassProcessor" ? "an image classifier's" : "one with a " + name;
      throw std::runtime_error("is not a detector's, but " + kind + ". Run this bundle from Python");
    }
    const YAML::Node find_boxes = processor["find_boxes"];
    postprocess = make_postprocess(find_boxes);
    if (find_boxes["name"].as<std::string>() == "MaskPostProcess") mask_stride = find_boxes["stride"].as<int>();
    // A setting that is passed over, such as classes, would give other boxes than Python with no sign.
    const std::set<std::string> known{"name",        "sample_transforms", "batch_transforms", "find_boxes",
                                      "class_names", "threshold",         "slicing"};
    for (const auto& setting : processor) {
      const auto key = setting.first.as<std::string>();
      if (!known.count(key) && !setting.second.IsNull()) {
        throw std::runtime_error("sets the processor's " + key + ", which has no C++ form. Run this bundle from Python");
      }
    }
    for (const char* key : {"sample_transforms", "batch_transforms"}) {
      for (const auto& settings : processor[key]) {
        transforms.push_back(make_transform(settings));
        if (settings["name"].as<std::string>() == "Decode") decode = make_decode(settings["stretch"]);
      }
    }
    if (const YAML::Node tiles = processor["slicing"]; tiles && !tiles.IsNull()) slicing.emplace(tiles);
    class_names = processor["class_names"].as<std::vector<std::string>>();
    threshold = processor["threshold"].as<float>();
    for (const auto& input : description["inputs"]) inputs.push_back(input.first.as<std::string>());
  }

  std::vector<Instance> find(const cv::Mat& image, std::optional<float> least_score, bool with_masks) {
    const auto in_one_view = [&](const cv::Mat& rgb, float least) { return find_whole(rgb, least, with_masks); };
    const float least = least_score.value_or(threshold);
    return slicing ? slicing->find(decode(image), least, in_one_view) : in_one_view(decode(image), least);
  }

  std::vector<Instance> find_whole(const cv::Mat& rgb, float least_score, bool with_masks);

  Decode decode = make_decode({});
  std::optional<Slicing> slicing;
  std::vector<Transform> transforms;
  PostProcess postprocess;
  std::vector<std::string> class_names, inputs;
  float threshold = 0;
  int mask_stride = 0;  // for a model that has masks
  Ort::Env environment = quiet_environment();
  Ort::Session session{nullptr};
};

Detector::Detector(const std::filesystem::path& bundle, int threads) : parts_(std::make_unique<Parts>()) {
  reading(bundle / "infer_cfg.yml", [&](const auto& file) { parts_->describe(YAML::LoadFile(file.string())); });
  reading(bundle / "model.onnx", [&](const auto& file) {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(threads);
    parts_->session = Ort::Session(parts_->environment, file.c_str(), options);
  });
}

Detector::Detector(Detector&&) noexcept = default;
Detector& Detector::operator=(Detector&&) noexcept = default;
Detector::~Detector() = default;

const std::vector<std::string>& Detector::class_names() const { return parts_->class_names; }

bool Detector::has_masks() const { return parts_->mask_stride > 0; }

std::vector<Detection> Detector::detect(const cv::Mat& bgr, std::optional<float> threshold) const {
  std::vector<Detection> found;
  for (const Instance& each : parts_->find(bgr, threshold, /*with_masks=*/false)) found.push_back(each.detection);
  return found;
}

std::vector<Instance> Detector::segment(const cv::Mat& bgr, std::optional<float> threshold) const {
  if (!has_masks()) throw std::runtime_error("this model has no masks. Call detect, or train quick_seg");
  return parts_->find(bgr, threshold, /*with_masks=*/true);
}

std::vector<Instance> Detector::Parts::find_whole(const cv::Mat& rgb, float least_score, bool with_masks) {
  Sample sample{rgb, rgb.size(), {1, 1}};
  for (const Transform& transform : transforms) transform(sample);

  std::vector<float> image = channels_first(sample.image);
  std::vector<float> size{sample.size.height, sample.size.width}, scale{sample.scale.height, sample.scale.width};
  std::vector<const char*> names;
  std::vector<Ort::Value> values;
  for (const std::string& name : inputs) {
    names.push_back(name.c_str());
    if (name == "image") {
      values.push_back(tensor(image, {1, 3, sample.image.rows, sample.image.cols}));
    } else if (name == "im_shape" || name == "scale_factor") {
      values.push_back(tensor(name == "im_shape" ? size : scale, {1, 2}));
    } else {
      throw std::runtime_error("the network's input " + name + " has no C++ form");
    }
  }
  const char* wanted[] = {"boxes", "scores", "codes", "maps"};
  const auto outputs = session.Run({}, names.data(), values.data(), values.size(), wanted, with_masks ? 4 : 2);

  const Tensor scores = view(outputs[1]);
  if (scores.shape.at(2) != int64_t(class_names.size())) {
    throw std::runtime_error("the network's classes are not those of infer_cfg.yml. Export the model again");
  }
  Dense dense{std::vector<Box>(scores.shape[1]), scores.values, int(scores.shape[2])};
  std::memcpy(dense.boxes.data(), view(outputs[0]).values, dense.boxes.size() * sizeof(Box));
  std::vector<Instance> found;
  for (const Candidate& each : postprocess(std::move(dense), sample)) {
    if (each.score < least_score) continue;
    found.push_back(with_masks ? with_mask(each, view(outputs[2]), view(outputs[3]), sample.scale / float(mask_stride))
                               : Instance{each, {}, {}});
  }
  return found;
}

}  // namespace ppcore

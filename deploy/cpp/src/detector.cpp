#include "ppcore/detector.h"

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <opencv2/imgproc.hpp>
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

}  // namespace

struct Detector::Parts {
  void describe(const YAML::Node& description) {
    const int version = description["format_version"].as<int>(0);
    if (version == 0) throw std::runtime_error("has no format_version. Make the bundle with `ppcore export`");
    if (version > kFormatVersion) throw std::runtime_error("was written by a newer ppcore. Build its deploy/cpp");
    const YAML::Node processor = description["processor"];
    if (processor["name"].as<std::string>() != "DetectionProcessor") {
      throw std::runtime_error("is not a detector's. Run this bundle from Python");
    }
    // A setting that is passed over, such as slicing, would give other boxes than Python with no sign.
    const std::set<std::string> known{"name",       "sample_transforms", "batch_transforms",
                                      "find_boxes", "class_names",       "threshold"};
    for (const auto& setting : processor) {
      const auto key = setting.first.as<std::string>();
      if (!known.count(key) && !setting.second.IsNull()) {
        throw std::runtime_error("sets the processor's " + key + ", which has no C++ form. Run this bundle from Python");
      }
    }
    for (const char* key : {"sample_transforms", "batch_transforms"}) {
      for (const auto& settings : processor[key]) transforms.push_back(make_transform(settings));
    }
    postprocess = make_postprocess(processor["find_boxes"]);
    class_names = processor["class_names"].as<std::vector<std::string>>();
    threshold = processor["threshold"].as<float>();
    for (const auto& input : description["inputs"]) inputs.push_back(input.first.as<std::string>());
  }

  std::vector<Transform> transforms;
  PostProcess postprocess;
  std::vector<std::string> class_names, inputs;
  float threshold = 0;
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

std::vector<Detection> Detector::detect(const cv::Mat& bgr, std::optional<float> threshold) const {
  if (bgr.empty() || bgr.type() != CV_8UC3) throw std::runtime_error("detect takes an 8-bit BGR image");
  Sample sample{{}, bgr.size(), {1, 1}};
  cv::cvtColor(bgr, sample.image, cv::COLOR_BGR2RGB);
  for (const Transform& transform : parts_->transforms) transform(sample);

  std::vector<float> image = channels_first(sample.image);
  std::vector<float> size{sample.size.height, sample.size.width}, scale{sample.scale.height, sample.scale.width};
  std::vector<const char*> names;
  std::vector<Ort::Value> inputs;
  for (const std::string& name : parts_->inputs) {
    names.push_back(name.c_str());
    if (name == "image") {
      inputs.push_back(tensor(image, {1, 3, sample.image.rows, sample.image.cols}));
    } else if (name == "im_shape" || name == "scale_factor") {
      inputs.push_back(tensor(name == "im_shape" ? size : scale, {1, 2}));
    } else {
      throw std::runtime_error("the network's input " + name + " has no C++ form");
    }
  }
  const char* wanted[] = {"boxes", "scores"};
  const auto outputs = parts_->session.Run({}, names.data(), inputs.data(), inputs.size(), wanted, 2);

  const auto shape = outputs[1].GetTensorTypeAndShapeInfo().GetShape();
  if (shape.at(2) != int64_t(class_names().size())) {
    throw std::runtime_error("the network's classes are not those of infer_cfg.yml. Export the model again");
  }
  Dense dense{std::vector<Box>(shape[1]), outputs[1].GetTensorData<float>(), int(shape[2])};
  std::memcpy(dense.boxes.data(), outputs[0].GetTensorData<float>(), dense.boxes.size() * sizeof(Box));
  std::vector<Detection> found = parts_->postprocess(std::move(dense), sample);
  const auto is_weak = [&](const Detection& each) { return each.score < threshold.value_or(parts_->threshold); };
  found.erase(std::remove_if(found.begin(), found.end(), is_weak), found.end());
  return found;
}

}  // namespace ppcore

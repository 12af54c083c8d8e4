// Prints a line for each object: image, class id, label, score, left, top, right and bottom, between tabs.
// A model with masks adds each one, as JSON in COCO's uncompressed run-length encoding.
#include <cstdio>
#include <iostream>
#include <opencv2/imgcodecs.hpp>
#include <sstream>
#include <stdexcept>

#include "ppcore/detector.h"

namespace {

constexpr const char* kUsage = "usage: ppcore_detect [--threshold SCORE] [--threads N] BUNDLE IMAGE...";

struct Arguments {
  std::vector<std::string> paths;
  std::optional<float> threshold;
  int threads = 0;
  bool wants_help = false;
};

template <typename Number>
Number parse_number(const std::string& flag, const char* text, Number most) {
  std::istringstream stream(text ? text : "");
  Number value;
  if (stream >> value && stream.eof() && value >= 0 && value <= most) return value;
  throw std::runtime_error(flag + " takes a number from 0 to " + std::to_string(int(most)));
}

Arguments parse_arguments(int count, char** words) {
  Arguments arguments;
  for (int index = 1; index < count; ++index) {
    const std::string word = words[index];
    if (word == "--threshold") {
      arguments.threshold = parse_number(word, words[++index], 1.0f);
    } else if (word == "--threads") {
      arguments.threads = parse_number(word, words[++index], 1024);
    } else if (word == "-h" || word == "--help") {
      arguments.wants_help = true;
    } else if (word.rfind("--", 0) == 0) {
      throw std::runtime_error(word + " is not a flag.\n" + kUsage);
    } else {
      arguments.paths.push_back(word);
    }
  }
  if (arguments.paths.size() < 2 && !arguments.wants_help) throw std::runtime_error(kUsage);
  return arguments;
}

// The lengths of the runs of background and object in turn, down each column of the image.
std::string run_lengths(const ppcore::Instance& object, cv::Size image) {
  std::ostringstream text;
  text << R"({"size": [)" << image.height << ", " << image.width << R"(], "counts": [)";
  int64_t written = 0, start = 0, end = 0;  // the object's latest run is from `start` up to `end`
  const auto write_run = [&] {
    if (end > written) text << (written ? ", " : "") << start - written << ", " << end - start;
    written = end;
  };
  for (int x = 0; x < object.mask.cols; ++x) {
    for (int y = 0; y < object.mask.rows; ++y) {
      if (!object.mask.at<uchar>(y, x)) continue;
      const int64_t place = int64_t(object.window.x + x) * image.height + object.window.y + y;
      if (place != end) {
        write_run();
        start = place;
      }
      end = place + 1;
    }
  }
  write_run();
  if (const int64_t rest = int64_t(image.width) * image.height - end) text << (end ? ", " : "") << rest;
  return text.str() + "]}";
}

bool print_detections(const ppcore::Detector& detector, const std::string& path, std::optional<float> threshold) {
  constexpr int kAsStored = cv::IMREAD_ANYDEPTH | cv::IMREAD_ANYCOLOR;
  const cv::Mat image = std::filesystem::is_regular_file(path) ? cv::imread(path, kAsStored) : cv::Mat();
  if (image.empty()) {
    std::cerr << path << ": cannot be read as an image. Check the path and the format.\n";
    return false;
  }
  const auto print = [&](const ppcore::Detection& found, const std::string& more) {
    const auto& [box, score, class_id] = found;
    std::printf("%s\t%d\t%s\t%.4f\t%.2f\t%.2f\t%.2f\t%.2f%s\n", path.c_str(), class_id,
                detector.class_names()[class_id].c_str(), score, box[0], box[1], box[2], box[3], more.c_str());
  };
  if (detector.has_masks()) {
    for (const auto& each : detector.segment(image, threshold)) {
      print(each.detection, "\t" + run_lengths(each, image.size()));
    }
  } else {
    for (const auto& each : detector.detect(image, threshold)) print(each, "");
  }
  return true;
}

}  // namespace

int main(int count, char** words) {
  try {
    const Arguments arguments = parse_arguments(count, words);
    if (arguments.wants_help) {
      std::cout << kUsage << '\n';
      return 0;
    }
    const ppcore::Detector detector(arguments.paths[0], arguments.threads);
    int status = 0;
    for (size_t index = 1; index < arguments.paths.size(); ++index) {
      if (!print_detections(detector, arguments.paths[index], arguments.threshold)) status = 2;
    }
    return status;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}

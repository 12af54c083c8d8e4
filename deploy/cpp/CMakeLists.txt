cmake_minimum_required(VERSION 3.18)
project(ppcore_detect LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Releases and distributions lay ONNX Runtime out differently, and not all have a usable CMake package.
set(ONNXRUNTIME_ROOT "$ENV{ONNXRUNTIME_ROOT}" CACHE PATH "Where ONNX Runtime is installed")
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h HINTS "${ONNXRUNTIME_ROOT}/include"
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime HINTS "${ONNXRUNTIME_ROOT}/lib")
if(NOT ONNXRUNTIME_INCLUDE_DIR OR NOT ONNXRUNTIME_LIBRARY)
  message(FATAL_ERROR "ONNX Runtime was not found. Install it as README.md says, and pass -DONNXRUNTIME_ROOT=DIR.")
endif()

# Debian has OpenCV's CMake package only in libopencv-dev, which brings every module.
find_package(OpenCV QUIET COMPONENTS core imgproc imgcodecs)
if(NOT OpenCV_FOUND)
  find_path(OpenCV_INCLUDE_DIRS opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4 opencv5 REQUIRED)
  foreach(module imgcodecs imgproc core)
    find_library(OpenCV_${module} opencv_${module} REQUIRED)
    list(APPEND OpenCV_LIBS "${OpenCV_${module}}")
  endforeach()
endif()

find_package(yaml-cpp REQUIRED)
if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

add_library(ppcore src/bit_depth.cpp src/detector.cpp src/masks.cpp src/postprocess.cpp src/preprocess.cpp
                   src/slicing.cpp)
target_compile_features(ppcore PUBLIC cxx_std_17)
target_include_directories(ppcore PUBLIC include)
target_include_directories(ppcore SYSTEM PUBLIC ${OpenCV_INCLUDE_DIRS} PRIVATE "${ONNXRUNTIME_INCLUDE_DIR}")
target_link_libraries(ppcore PUBLIC ${OpenCV_LIBS} PRIVATE "${ONNXRUNTIME_LIBRARY}" yaml-cpp::yaml-cpp)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # conda-forge's ONNX Runtime needs the newer libstdc++ beside it, which the loader finds but the linker does not.
  target_link_options(ppcore PUBLIC "LINKER:--allow-shlib-undefined")
endif()

add_executable(ppcore_detect src/main.cpp)
target_link_libraries(ppcore_detect PRIVATE ppcore)

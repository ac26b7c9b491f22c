# Tutorial 10: one C++ operator in PyTorch, ONNX Runtime and Weft. It needs the weft wheel, PyTorch, onnxscript,
# onnxruntime, and ONNX Runtime's headers in PREFIX.
#
#   cmake -S . -B build -Dweft_DIR=$(weft --cmake-dir) -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build
#   python everywhere.py build
cmake_minimum_required(VERSION 3.22)
project(hosts LANGUAGES C CXX)
find_package(weft REQUIRED)

# libdefinitions.so, from which Python loads the operator to compile it just in time.
weft_add_plugin(definitions SOURCES add_norm.cpp)

# The Python package add_norm_torch, and libadd_norm_onnxruntime.so. Neither needs Weft or Halide to run.
weft_add_kernel(add_norm PLUGINS definitions OPERATOR add_norm HOSTS torch onnxruntime)

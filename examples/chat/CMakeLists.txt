cmake_minimum_required(VERSION 3.22)
project(chat LANGUAGES C CXX)

set(MODEL "" CACHE FILEPATH "A language model from onnxruntime-genai's builder")
if(NOT MODEL)
  message(FATAL_ERROR "Name the model with -DMODEL=/path/to/model.onnx")
endif()
find_package(weft 0.2 REQUIRED)

weft_add_model(llm MODEL "${MODEL}" STATE "present.*=past_key_values.*")

add_executable(generate generate.c)
target_link_libraries(generate PRIVATE llm)
target_compile_definitions(generate PRIVATE WEIGHTS="${llm_WEIGHTS}")

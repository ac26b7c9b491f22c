# A user's project that starts from the wheel.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C CXX)
find_package(weft REQUIRED)

weft_add_plugin(operators SOURCES operators.cpp)
if(HOSTS)
  weft_add_kernel(lookup PLUGINS operators OPERATOR lookup HOSTS ${HOSTS})
  weft_add_kernel(fanout PLUGINS operators OPERATOR fanout HOSTS ${HOSTS})
  weft_add_kernel(decay PLUGINS operators OPERATOR decay PARAMS rate=0.5 HOSTS ${HOSTS})
  weft_add_kernel(fanout_backward PLUGINS operators OPERATOR fanout GRADIENT a HOSTS ${HOSTS})
endif()

# A project of its own, which uses an installed pumice:
#     cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.21)
project(pumice_examples C)

find_package(pumice 0.1 REQUIRED COMPONENTS static)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE pumice::pumice)

add_executable(classify_static classify.c)
target_link_libraries(classify_static PRIVATE pumice::static)

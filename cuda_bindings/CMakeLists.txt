cmake_minimum_required(VERSION 3.26)
project(cuda_bindings LANGUAGES NONE)

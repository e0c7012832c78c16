// nanobind's own library, which is compiled into each extension.
#include <nb_combined.cpp>

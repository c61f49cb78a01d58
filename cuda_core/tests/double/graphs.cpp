#include "double.h"
CUgraphNode capture_node(CUstream, const Work&) { return nullptr; }
void set_condition_value(unsigned long long, unsigned) {}
